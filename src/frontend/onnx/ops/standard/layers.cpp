// Matrix products.
#include "ops/nn/layers.h"

#include <cmath>

#include "frontend/onnx/ops/standard/families.h"
#include "ops/tensor/shaping.h"

namespace trivet::onnx {
namespace {

Value scaled(Value x, double factor) {
  require(is_float(x.dtype()) || factor == std::trunc(factor),
          "scaling integers by {} is not supported", factor);
  return factor == 1 ? x : x * factor;
}

Values gemm(NodeReader& node) {
  Value a = node.input(0);
  Value b = node.input(1);
  require((a.rank() == 2 || node.opset() >= 29) && b.rank() == 2,
          "it multiplies matrices, not {} and {}", a.type(), b.type());
  if (node.flag("transA") && a.rank() > 1) a = ops::transpose_matrix(a);
  if (node.flag("transB")) b = ops::transpose_matrix(b);
  const Value y = scaled(ops::matmul(a, b), node.real("alpha").value_or(1));
  const Value c = node.optional_input(2);
  const double beta = node.real("beta").value_or(1);
  return {c && beta != 0 ? y + ops::broadcast_to(scaled(c, beta), y.shape()) : y};
}

}  // namespace

const OperatorTable layer_operators{
    {"Gemm", gemm},
    {"MatMul", binary<ops::matmul>},
};

}  // namespace trivet::onnx
