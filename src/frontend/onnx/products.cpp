// Products that are more than one matrix times another.
#include "frontend/onnx/operators.h"
#include "ops/determinant.h"
#include "ops/einsum.h"
#include "ops/math.h"
#include "ops/shaping.h"

namespace trivet::onnx {
namespace {

Values einsum(NodeReader& node) {
  return {ops::einsum(required(node.text("equation"), "equation"), node.inputs())};
}

Values grouped_matmul(NodeReader& node) {
  Value x = node.input(0);
  Value weights = node.input(1);
  Value groups = node.input(2);
  require(x.rank() == 2 && weights.rank() == 3 && groups.rank() == 2,
          "it takes a matrix, a stack of matrices and a matrix of indices, not {}, {} and {}",
          x.type(), weights.type(), groups.type());
  if (node.flag("transB")) weights = ops::transpose_matrix(weights);
  x = ops::conform(x, {x.size(0), weights.size(1)}, "the input");
  groups = ops::conform(groups, {x.size(0), groups.size(1)}, "group_indices");
  const Value chosen = ops::take(weights, groups, 0);
  const Value y = ops::squeeze(ops::sum(ops::unsqueeze(x, {1, 3}) * chosen, {2}), {2});
  const Value bias = node.optional_input(3);
  if (!bias) return {y};
  return {y + ops::take(ops::conform(bias, {weights.size(0), y.size(2)}, "the bias"), groups, 0)};
}

}  // namespace

const OperatorTable product_operators{
    {"Det", unary<ops::determinant>},
    {"Einsum", einsum},
    {"GroupedMatMul", grouped_matmul},
};

}  // namespace trivet::onnx
