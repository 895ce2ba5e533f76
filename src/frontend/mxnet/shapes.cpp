// Operators that reorder, repeat, join and pad.
#include <algorithm>

#include "frontend/mxnet/operators.h"
#include "ops/math/math.h"
#include "ops/nn/patches.h"
#include "ops/tensor/patterns.h"
#include "ops/tensor/shaping.h"

namespace trivet::mxnet {
namespace {

Values transpose(NodeReader& node) {
  const Value x = node.stored(0);
  Integers order = node.integers("axes");
  if (order.empty()) {
    order = axis_range(0, x.rank());
    std::ranges::reverse(order);
  }
  for (int64_t& axis : order) axis = ops::checked_axis(axis, x.rank());
  return {ops::transpose(x, order)};
}

Values swap_axes(NodeReader& node) {
  const Value x = node.stored(0);
  ops::Axes order = axis_range(0, x.rank());
  std::swap(order[ops::checked_axis(node.integer("dim1", 0), x.rank())],
            order[ops::checked_axis(node.integer("dim2", 0), x.rank())]);
  return {ops::transpose(x, order)};
}

Values reverse(NodeReader& node) {
  Value x = node.stored(0);
  for (const int64_t axis : node.integers("axis")) x = ops::reverse(x, axis);
  return {x};
}

template <Value (*rearrange)(Value, int64_t, ops::BlockOrder)>
Values by_blocks(NodeReader& node) {
  return {rearrange(node.stored(0), node.count("block_size"), ops::BlockOrder::ChannelsLast)};
}

Values join_along(NodeReader& node, const std::string& axis, int64_t fallback) {
  node.ignore({"num_args"});
  require(!node.is_none(axis), "joining without an axis is not supported");
  return {ops::concat(node.all_stored(), node.integer(axis, fallback))};
}

Values concat(NodeReader& node) { return join_along(node, "dim", 1); }
Values numpy_concat(NodeReader& node) { return join_along(node, "axis", 0); }

Values stack(NodeReader& node) {
  node.ignore({"num_args"});
  const int64_t axis = node.integer("axis", 0);
  Values parts = node.all_stored();
  for (Value& part : parts) part = ops::unsqueeze(part, {axis});
  return {ops::concat(parts, axis)};
}

/// `x`, with each of `axes` stretched to its entry in `sizes`.
Value stretch(Value x, const Integers& axes, const Dims& sizes) {
  require(axes.size() == sizes.size(), "there are {} axes for {} sizes", axes.size(), sizes.size());
  Dims shape = x.shape();
  for (size_t i = 0; i < axes.size(); ++i) shape[ops::checked_axis(axes[i], x.rank())] = sizes[i];
  return ops::broadcast_to(x, shape);
}

Values broadcast_axis(NodeReader& node) {
  return {stretch(node.stored(0), node.integers("axis"), to_dims(node.integers("size")))};
}

Values broadcast_like(NodeReader& node) {
  const Value x = node.stored(0);
  const Value like = node.stored(1);
  const Integers axes = node.integers("lhs_axes");
  Dims sizes;
  for (const int64_t axis : node.integers("rhs_axes"))
    sizes.push_back(like.dim(ops::checked_axis(axis, like.rank())));
  return {axes.empty() && sizes.empty() ? ops::broadcast_to(x, like.shape())
                                        : stretch(x, axes, sizes)};
}

/// `keep` stands for the input's own size.
template <int64_t keep>
Values broadcast_to(NodeReader& node) {
  const Value x = node.stored(0);
  Dims shape = to_dims(node.integers("shape"));
  for (int64_t i = 1; i <= std::min(x.rank(), std::ssize(shape)); ++i) {
    if (shape.end()[-i] == keep) shape.end()[-i] = x.dim(-i);
  }
  return {ops::broadcast_to(x, shape)};
}

Values tile(NodeReader& node) {
  const Value x = node.stored(0);
  const Dims repeats = to_dims(node.integers("reps"));
  const size_t rank = std::max(repeats.size(), x.shape().size());
  const auto extended = [&](const Dims& dims) { return join(Dims(rank - dims.size(), 1), dims); };
  return {ops::tile(ops::reshape(x, extended(x.shape())), extended(repeats))};
}

Values repeat(NodeReader& node) {
  const std::optional<int64_t> given = node.optional_integer("axis");
  const Value x = given ? node.stored(0) : ops::reshape_inferring(node.stored(0), {-1});
  const int64_t axis = ops::checked_axis(given.value_or(0), x.rank());
  const int64_t count = node.count("repeats");
  Dims shape = x.shape();
  shape[axis] = shape[axis] * count;
  return {ops::reshape(stretch(ops::unsqueeze(x, {axis + 1}), {axis + 1}, {count}), shape)};
}

Value pad_by(NodeReader& node, double fill) {
  const Value x = node.stored(0);
  const Integers widths = node.integers("pad_width");
  require(std::ssize(widths) == 2 * x.rank(), "pad_width has {} numbers, but {} needs {}",
          widths.size(), x.type(), 2 * x.rank());
  Dims before;
  Dims after;
  for (size_t i = 0; i < widths.size(); ++i) (i % 2 == 0 ? before : after).emplace_back(widths[i]);
  const std::string_view mode = node.choice("mode", {"constant", "edge", "reflect"});
  if (mode == "constant") return ops::pad(x, before, after, ops::scalar_like(x, fill));
  return ops::pad_with_copies(x, before, after,
                              mode == "edge" ? ops::Border::Edge : ops::Border::Reflect);
}

Values pad(NodeReader& node) { return {pad_by(node, node.real("constant_value", 0))}; }

Values numpy_pad(NodeReader& node) {
  node.choice("reflect_type", {"even"});
  return {pad_by(node, node.real("constant_values", 0))};
}

}  // namespace

const OperatorTable shape_operators{
    {"Concat concat", concat},
    {"Pad pad", pad},
    {"SwapAxis swapaxes", swap_axes},
    {"_npi_broadcast_to", broadcast_to<-2>},
    {"_npi_concatenate", numpy_concat},
    {"_npi_pad", numpy_pad},
    {"broadcast_axis broadcast_axes", broadcast_axis},
    {"broadcast_like", broadcast_like},
    {"broadcast_to", broadcast_to<0>},
    {"depth_to_space", by_blocks<ops::depth_to_space>},
    {"repeat", repeat},
    {"reverse flip", reverse},
    {"space_to_depth", by_blocks<ops::space_to_depth>},
    {"stack _npi_stack", stack},
    {"tile", tile},
    {"transpose _npi_transpose _np_transpose", transpose},
};

}  // namespace trivet::mxnet
