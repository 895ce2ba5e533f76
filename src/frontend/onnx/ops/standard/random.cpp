// Operators that draw random numbers.
#include "ops/math/random.h"

#include <bit>

#include "frontend/onnx/ops/standard/families.h"
#include "frontend/onnx/scope.h"
#include "ir/reference/known.h"
#include "ops/math/math.h"

namespace trivet::onnx {
namespace {

/// A node without a seed goes by its number, so that two such nodes are independent.
ops::Seed seed(NodeReader& node, std::optional<uint64_t> given) {
  Scope& scope = node.scope();
  return {scope.random_key(), given.value_or(scope.node_number()), given.has_value(),
          scope.place()};
}

ops::Seed seed(NodeReader& node) {
  const std::optional<double> given = node.real("seed");
  return seed(node, given ? std::optional(std::bit_cast<uint64_t>(*given)) : std::nullopt);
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
  return {ops::cast(distribution(node, {compute_type(dtype), like.shape}), dtype)};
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
  const std::optional<uint64_t> own_seed = node.integer("seed");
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
  const Value dropped = ops::bernoulli(ops::broadcast_to(ratio, x.shape()), seed(node, own_seed));
  const Value kept = ops::apply(Op::Not, {dropped});
  return {x * ops::cast(kept, x.dtype()) * ops::reciprocal(-ratio + 1), kept};
}

}  // namespace

const OperatorTable random_operators{
    {"Bernoulli", bernoulli},
    {"Dropout", dropout},
    {"Multinomial", multinomial},
    {"RandomNormal", of_shape<normal>},
    {"RandomNormalLike", like_input<normal>},
    {"RandomUniform", of_shape<uniform>},
    {"RandomUniformLike", like_input<uniform>},
};

}  // namespace trivet::onnx
