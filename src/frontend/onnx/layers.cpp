// Matrix products and normalisation.
#include "ops/layers.h"

#include <cmath>

#include "frontend/onnx/operators.h"
#include "frontend/onnx/tensors.h"
#include "ops/shaping.h"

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

Values batch_normalization(NodeReader& node) {
  require(!node.flag("training_mode"), "training_mode=1 is not supported");
  require(node.integer("spatial").value_or(1) != 0, "spatial=0 is not supported");
  node.ignore("momentum");
  return {ops::batch_norm(node.input(0),
                          {node.input(1), node.input(2), node.input(3), node.input(4)},
                          node.real("epsilon").value_or(1e-5))};
}

Values layer_normalization(NodeReader& node) {
  const DType stash = to_dtype(node.integer("stash_type").value_or(1));
  const ops::LayerNorm norm =
      ops::layer_norm(node.input(0), node.input(1), node.optional_input(2),
                      node.integer("axis").value_or(-1), node.real("epsilon").value_or(1e-5));
  return {norm.result, ops::cast(norm.mean, stash), ops::cast(norm.inverse_deviation, stash)};
}

}  // namespace

const OperatorTable layer_operators{
    {"BatchNormalization", batch_normalization},
    {"Gemm", gemm},
    {"LayerNormalization", layer_normalization},
    {"MatMul", binary<ops::matmul>},
};

}  // namespace trivet::onnx
