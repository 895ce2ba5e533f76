// Operators that make a tensor out of attributes and sizes.
#include <algorithm>
#include <cmath>

#include "frontend/onnx/ops/standard/families.h"
#include "ir/reference/known.h"
#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::onnx {
namespace {

Values constant(NodeReader& node) {
  Graph& graph = node.graph();
  if (const auto value = node.tensor("value")) return {graph.constant(*value)};
  if (const auto value = node.integer("value_int")) {
    return {ops::scalar(graph, make_integer(DType::I64, *value))};
  }
  if (const auto value = node.real("value_float")) {
    return {ops::scalar(graph, make_scalar(DType::F32, *value))};
  }
  if (const auto list = node.integers("value_ints"))
    return {vector_constant(graph, DType::I64, *list)};
  if (const auto list = node.reals("value_floats"))
    return {vector_constant(graph, DType::F32, *list)};
  node.finish();  // Refuses strings and sparse tensors by name.
  fail("it has no value");
}

Values constant_of_shape(NodeReader& node) {
  Scalar fill = make_scalar(DType::F32, 0);
  if (const std::optional<Constant> value = node.tensor("value")) {
    require(value->size() == 1, "value must have one element, but has {}", value->size());
    fill = read_element(value->load(), 0);
  }
  return {ops::broadcast_to(ops::scalar(node.graph(), fill),
                            node.sizes(0, "shape", ops::Sign::NotNegative))};
}

/// How many steps of `delta` start between `start` and `limit`. It may be negative.
Value count_steps(Value start, Value limit, Value delta) {
  if (is_float(start.dtype())) {
    const Value steps = (ops::cast(limit, DType::F64) - ops::cast(start, DType::F64)) /
                        ops::cast(delta, DType::F64);
    return ops::cast(ops::apply(Op::Ceil, {steps}), DType::I64);
  }
  const Value step = ops::cast(delta, DType::I64);
  const Value span = ops::cast(limit, DType::I64) - ops::cast(start, DType::I64);
  // Adding the step before dividing could overflow.
  return span / step + ops::sign(ops::apply(Op::Rem, {span, step})) * ops::sign(step);
}

Values range(NodeReader& node) {
  node.ignore("stash_type");  // 16-bit floats are always counted in float32.
  const Value start = node.input(0);
  const Value limit = node.input(1);
  const Value delta = node.input(2);
  const DType dtype = start.dtype();
  for (const Value x : {start, limit, delta}) {
    require(x.dtype() == dtype && product(x.shape()) == 1 && x.rank() <= 1,
            "start, limit and delta must be scalars of one type");
  }
  const std::optional<Dims> first = ops::known_dims(start);
  const std::optional<Dims> last = ops::known_dims(limit);
  const std::optional<Dims> step = ops::known_dims(delta);
  if (first && last && step && step->front().is_constant() && proves_le(-max_dim, step->front()) &&
      proves_le(step->front(), max_dim)) {
    return {ops::cast(
        ops::range(node.graph(), first->front(), last->front(), step->front().value()), dtype)};
  }
  const Value moves = ops::cast(delta, DType::Bool);
  node.graph().check({ops::read_size(moves) - 1, "a step cannot be 0"});
  // Counting from 0 to a number must give the size that other shapes read from that number.
  const bool counts = first == Dims{0} && step == Dims{1};
  const Dim length = ops::read_count(counts ? limit : count_steps(start, limit, delta));
  return {ops::cast(ops::iota(node.graph(), length), dtype) * delta + start};
}

Values shape(NodeReader& node) {
  const Value x = node.input(0);
  const auto bound = [&](std::string_view name, int64_t otherwise) {
    const int64_t axis = node.integer(name).value_or(otherwise);
    return std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank());
  };
  const int64_t start = bound("start", 0);
  const Dims sizes = part(x.shape(), start, std::max(start, bound("end", x.rank())));
  return {ops::sizes(node.graph(), sizes, {std::ssize(sizes)})};
}

Values size(NodeReader& node) {
  return {ops::sizes(node.graph(), {product(node.input(0).shape())}, {})};
}

}  // namespace

const OperatorTable source_operators{
    {"Constant", constant}, {"ConstantOfShape", constant_of_shape},
    {"Range", range},       {"Shape", shape},
    {"Size", size},
};

}  // namespace trivet::onnx
