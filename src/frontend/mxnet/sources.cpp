// Operators that make a tensor out of their attributes and their input's shape.
#include <cmath>

#include "frontend/mxnet/operators.h"
#include "ops/math/math.h"

namespace trivet::mxnet {
namespace {

Value filled(Graph& graph, const TensorType& type, double value) {
  return ops::broadcast_to(ops::scalar(graph, make_scalar(type.dtype, value)), type.shape);
}

DType read_dtype(NodeReader& node, DType fallback = DType::F32) {
  node.ignore({"ctx"});
  return node.dtype("dtype").value_or(fallback);
}

template <int value>
Values fill_like(NodeReader& node) {
  return {filled(node.graph(), node.stored(0).type(), value)};
}

Values full_like(NodeReader& node) {
  const Value like = node.stored(0);
  return {filled(node.graph(), {read_dtype(node, like.dtype()), like.shape()},
                 node.real("fill_value"))};
}

TensorType read_type(NodeReader& node) {
  return {read_dtype(node), to_dims(node.integers("shape"))};
}

/// Outside NumPy mode, a size of 0 is one that MXNet infers from the nodes that follow.
Values fill_known(NodeReader& node, double value) {
  const TensorType type = read_type(node);
  require(!type.shape.empty() && product(type.shape) != 0,
          "the shape {} leaves sizes to be inferred, which is not supported", type.shape);
  return {filled(node.graph(), type, value)};
}

template <int value>
Values fill(NodeReader& node) {
  return fill_known(node, value);
}

Values full(NodeReader& node) { return fill_known(node, node.real("value")); }

template <int value>
Values numpy_fill(NodeReader& node) {
  return {filled(node.graph(), read_type(node), value)};
}

/// Element i is `start + i / repeat * step`.
Value progression(NodeReader& node, const Dim& length, DType type, double start) {
  Value steps = ops::iota(node.graph(), length);
  const int64_t repeat = node.count("repeat", 1);
  if (repeat != 1) steps = steps / ops::dim_like(steps, repeat);
  const double step = node.real("step", 1);
  Value values = ops::cast(steps, compute_type(type));
  if (step != 1) values = values * step;
  return ops::cast(start == 0 ? values : values + start, type);
}

/// Without a stop, the start is the stop, and 0 the start.
Values arange(NodeReader& node) {
  require(!node.flag("infer_range"), "infer_range is not supported");
  const std::optional<double> stop = node.optional_real("stop");
  const double start = stop ? node.real("start") : 0;
  const double count =
      std::ceil((stop.value_or(node.real("start")) - start) / node.real("step", 1));
  require(std::abs(count) <= static_cast<double>(max_dim), "the range does not end");
  const Dim length = Dim(static_cast<int64_t>(std::max(count, 0.0))) * node.count("repeat", 1);
  return {progression(node, length, read_dtype(node), start)};
}

Values arange_like(NodeReader& node) {
  node.ignore({"ctx"});
  const Value like = node.stored(0);
  const std::optional<int64_t> axis = node.optional_integer("axis");
  const Dims shape = axis ? Dims{like.dim(ops::checked_axis(*axis, like.rank()))} : like.shape();
  return {
      ops::reshape(progression(node, product(shape), like.dtype(), node.real("start", 0)), shape)};
}

Values shape_array(NodeReader& node) {
  const Value x = node.stored(0);
  return {ops::sizes(node.graph(), x.shape(), {x.rank()})};
}

Values size_array(NodeReader& node) {
  return {ops::sizes(node.graph(), {product(node.stored(0).shape())}, {1})};
}

}  // namespace

const OperatorTable source_operators{
    {"_arange _npi_arange", arange},
    {"_contrib_arange_like", arange_like},
    {"_full", full},
    {"_npi_full_like", full_like},
    {"_npi_ones", numpy_fill<1>},
    {"_npi_zeros", numpy_fill<0>},
    {"_ones", fill<1>},
    {"_zeros", fill<0>},
    {"ones_like", fill_like<1>},
    {"shape_array", shape_array},
    {"size_array", size_array},
    {"zeros_like", fill_like<0>},
};

}  // namespace trivet::mxnet
