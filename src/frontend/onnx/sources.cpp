// Operators that make a tensor out of attributes and sizes.
#include <algorithm>
#include <cmath>

#include "frontend/onnx/operators.h"
#include "ops/shaping.h"

namespace trivet::onnx {
namespace {

template <class T>
Values vector_constant(NodeReader& node, DType dtype, const std::vector<T>& values) {
  const Tensor tensor(dtype, {std::ssize(values)});
  std::ranges::copy(values, tensor.values<T>().begin());
  return {ops::constant(node.graph(), tensor)};
}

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
    return vector_constant(node, DType::I64, *list);
  if (const auto list = node.reals("value_floats")) return vector_constant(node, DType::F32, *list);
  node.finish();  // Refuses strings and sparse tensors by name.
  fail("it has no value");
}

Values constant_of_shape(NodeReader& node) {
  Scalar fill = make_scalar(DType::F32, 0);
  if (const std::optional<Constant> value = node.tensor("value")) {
    require(value->size() == 1, "value must have one element, but has {}", value->size());
    fill = read_element(value->load(), 0);
  }
  return {ops::broadcast_to(ops::scalar(node.graph(), fill), node.sizes(0, "shape"))};
}

Value real_range(NodeReader& node) {
  const Scalar start = node.scalar(0, "start");
  const Scalar limit = node.scalar(1, "limit");
  const Scalar delta = node.scalar(2, "delta");
  const double length = std::ceil((limit.real - start.real) / delta.real);
  require(std::isfinite(length) && length <= max_size, "cannot go from {} to {} in steps of {}",
          start, limit, delta);
  const Value steps = ops::iota(node.graph(), static_cast<int64_t>(std::max(length, 0.0)));
  return ops::cast(steps, start.dtype) * delta.real + start.real;
}

Values range(NodeReader& node) {
  node.ignore("stash_type");  // It bears only on 16-bit floats.
  const DType dtype = node.input(0).dtype();
  require(node.input(1).dtype() == dtype && node.input(2).dtype() == dtype,
          "start, limit and delta differ in element type");
  if (is_float(dtype)) return {real_range(node)};
  const Dims start = node.sizes(0, "start");
  const Dims limit = node.sizes(1, "limit");
  const Integers delta = numbers(node.sizes(2, "delta"), "delta");
  require(start.size() == 1 && limit.size() == 1 && delta.size() == 1,
          "start, limit and delta must be scalars");
  return {ops::cast(ops::range(node.graph(), start[0], limit[0], delta[0]), dtype)};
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
