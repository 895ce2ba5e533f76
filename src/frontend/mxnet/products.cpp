// Dense layers and matrix products.
#include "frontend/mxnet/axes.h"
#include "frontend/mxnet/operators.h"
#include "ops/math/einsum.h"
#include "ops/nn/layers.h"
#include "ops/tensor/shaping.h"

namespace trivet::mxnet {
namespace {

Values fully_connected(NodeReader& node) {
  Value x = node.input(0);
  if (node.flag("flatten", true)) x = ops::flatten(x, 1);
  const int64_t outputs = node.count("num_hidden");
  const Value weights = node.input(1);
  require(weights.rank() == 2 && weights.dim(0) == outputs,
          "the weights are {}, but num_hidden is {}", weights.type(), outputs);
  const Value bias =
      node.flag("no_bias") ? Value() : ops::conform(node.input(2), {outputs}, "the bias");
  return {ops::dense(x, weights, bias)};
}

/// Contracts the last axis of `a` with the first of `b`.
Value contract(Value a, Value b) {
  if (b.rank() <= 2) return ops::matmul(a, b);
  const Value y = ops::matmul(a, ops::flatten(b, 1));
  return ops::reshape(y, join(part(y.shape(), 0, -1), part(b.shape(), 1)));
}

/// To transpose an operand is to contract the axis at its other end.
Values dot(NodeReader& node) {
  node.ignore({"forward_stype"});
  Value a = node.input(0);
  Value b = node.input(1);
  if (node.flag("transpose_a")) a = move_axis(a, 0, -1);
  if (node.flag("transpose_b")) b = move_axis(b, -1, 0);
  return {at_least_a_vector(contract(a, b))};
}

Values batch_dot(NodeReader& node) {
  node.ignore({"forward_stype"});
  Value a = node.input(0);
  Value b = node.input(1);
  if (node.flag("transpose_a")) a = ops::transpose_matrix(a);
  if (node.flag("transpose_b")) b = ops::transpose_matrix(b);
  return {ops::matmul(a, b)};
}

Values scaled_batch_dot(NodeReader& node) {
  require(node.integer("axis", -2) == -2, "only the last two axes can be the matrices");
  return {batch_dot(node)[0] * node.real("alpha", 1)};
}

Values numpy_dot(NodeReader& node) {
  const Value a = node.input(0);
  const Value b = node.input(1);
  if (a.rank() == 0 || b.rank() == 0) return {a * b};
  return {contract(a, b.rank() > 2 ? move_axis(b, -2, 0) : b)};
}

Values matmul(NodeReader& node) {
  const Value a = node.input(0);
  return {ops::matmul(a, node.input(1))};
}

Values einsum(NodeReader& node) {
  node.ignore({"num_args", "optimize"});
  return {ops::einsum(node.text("subscripts"), node.inputs())};
}

}  // namespace

const OperatorTable product_operators{
    {"FullyConnected", fully_connected},
    {"_linalg_gemm2 linalg_gemm2", scaled_batch_dot},
    {"_npi_dot _np_dot", numpy_dot},
    {"_npi_einsum", einsum},
    {"_npi_matmul", matmul},
    {"batch_dot", batch_dot},
    {"dot", dot},
};

}  // namespace trivet::mxnet
