// Operators that draw random numbers.
#include "ops/random.h"

#include <bit>

#include "frontend/onnx/operators.h"
#include "frontend/onnx/scope.h"
#include "ops/math.h"

namespace trivet::onnx {
namespace {

/// For a node without a seed: the FNV-1a hash of its name, so that two such nodes are independent.
uint64_t own_seed(const NodeReader& node) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const unsigned char c : node.graph().source().name) hash = (hash ^ c) * 0x100000001B3;
  return hash;
}

ops::Seed seed(NodeReader& node) {
  const std::optional<double> given = node.real("seed");
  return {given ? std::bit_cast<uint64_t>(*given) : own_seed(node), node.scope().place()};
}

DType output_dtype(NodeReader& node, DType otherwise) {
  const std::optional<int64_t> given = node.integer("dtype");
  return given ? to_dtype(*given) : otherwise;
}

Value normal(NodeReader& node, const TensorType& type) {
  const Value standard = ops::random_normal(node.graph(), type, seed(node));
  return standard * node.real("scale").value_or(1) + node.real("mean").value_or(0);
}

Value uniform(NodeReader& node, const TensorType& type) {
  const double low = node.real("low").value_or(0);
  const double high = node.real("high").value_or(1);
  return ops::random_uniform(node.graph(), type, seed(node)) * (high - low) + low;
}

using Distribution = Value (*)(NodeReader&, const TensorType&);

Values draw(NodeReader& node, Distribution distribution, const TensorType& like) {
  const DType dtype = output_dtype(node, like.dtype);
  return {ops::cast(distribution(node, {widened(dtype), like.shape}), dtype)};
}

template <Distribution distribution>
Values of_shape(NodeReader& node) {
  const Integers shape = required(node.integers("shape"), "shape");
  for (const int64_t size : shape) require(size >= 0, "a size cannot be {}", size);
  return draw(node, distribution, {DType::F32, to_dims(shape)});
}

template <Distribution distribution>
Values like_input(NodeReader& node) {
  node.keep_halves();
  return draw(node, distribution, node.input(0).type());
}

Values bernoulli(NodeReader& node) {
  node.keep_halves();
  const Value x = node.input(0);
  return {ops::cast(ops::bernoulli(x, seed(node)), output_dtype(node, x.dtype()))};
}

Values multinomial(NodeReader& node) {
  const int64_t count = node.integer("sample_size").value_or(1);
  require(count >= 0, "sample_size cannot be {}", count);
  const DType dtype = output_dtype(node, DType::I32);
  require(dtype == DType::I32 || dtype == DType::I64, "dtype is {}, not i32 or i64", dtype);
  return {ops::cast(ops::multinomial(node.input(0), count, seed(node)), dtype)};
}

Values dropout(NodeReader& node) {
  const Value x = node.input(0);
  node.ignore("ratio");  // It was an attribute before there was a training mode.
  const ops::Seed seed{static_cast<uint64_t>(node.integer("seed").value_or(own_seed(node))),
                       node.scope().place()};
  const Value given = node.optional_input(1);
  const Value training = node.optional_input(2);
  const std::optional<Scalar> mode = training ? ops::known_scalar(training) : std::nullopt;
  if (!training || (mode && mode->integer == 0)) {
    const Scalar kept = make_scalar(node.opset() >= 10 ? DType::Bool : x.dtype(), 1);
    return {x, ops::broadcast_to(ops::scalar(node.graph(), kept), x.shape())};
  }
  const Value zero = ops::scalar_like(x, 0);
  const Value wanted =
      given ? ops::cast(ops::reshape(given, {}), x.dtype()) : ops::scalar_like(x, 0.5);
  const Value ratio = ops::select(ops::reshape(training, {}), wanted, zero);
  const Value dropped = ops::bernoulli(ops::broadcast_to(ratio, x.shape()), seed);
  const Value kept = ops::apply(Op::Not, {dropped});
  return {x * ops::cast(kept, x.dtype()) * ops::reciprocal(-ratio + 1), kept};
}

constexpr std::string_view same_numbers =
    "Every run draws the same random numbers: they are a hash of the seed, or else the node's "
    "name, and of the element's position and the loop's iteration.";

}  // namespace

const OperatorTable random_operators{
    {"Bernoulli", {bernoulli, same_numbers}},
    {"Dropout", {dropout, same_numbers}},
    {"Multinomial", {multinomial, same_numbers}},
    {"RandomNormal", {of_shape<normal>, same_numbers}},
    {"RandomNormalLike", {like_input<normal>, same_numbers}},
    {"RandomUniform", {of_shape<uniform>, same_numbers}},
    {"RandomUniformLike", {like_input<uniform>, same_numbers}},
};

}  // namespace trivet::onnx
