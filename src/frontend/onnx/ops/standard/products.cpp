// Products that are more than one matrix times another.
#include "frontend/onnx/ops/standard/families.h"
#include "ops/math/determinant.h"
#include "ops/math/einsum.h"
#include "ops/nn/grouped_matmul.h"
#include "ops/tensor/shaping.h"

namespace trivet::onnx {
namespace {

Values einsum(NodeReader& node) {
  return {ops::einsum(required(node.text("equation"), "equation"), node.inputs())};
}

Values grouped_matmul(NodeReader& node) {
  const Value weights = node.input(1);
  const Value groups = node.input(2);
  const Value y = ops::grouped_matmul(
      node.input(0), node.flag("transB") ? ops::transpose_matrix(weights) : weights, groups);
  const Value bias = node.optional_input(3);
  if (!bias) return {y};
  return {y + ops::take(ops::conform(bias, {weights.dim(0), y.dim(2)}, "the bias"), groups, 0)};
}

}  // namespace

const OperatorTable product_operators{
    {"Det", unary<ops::determinant>},
    {"Einsum", einsum},
    {"GroupedMatMul", grouped_matmul},
};

}  // namespace trivet::onnx
