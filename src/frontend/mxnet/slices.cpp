// Slices and splits.
#include "frontend/mxnet/operators.h"
#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::mxnet {
namespace {

/// As Python's `x[begin:end:step]`.
Value cut(Value x, int64_t axis, std::optional<int64_t> begin, std::optional<int64_t> end,
          int64_t step = 1) {
  const int64_t far = step > 0 ? max_dim : -max_dim - 1;
  return ops::slice_clamped(x, axis, begin.value_or(step > 0 ? 0 : -1), end.value_or(far), step);
}

/// `count` elements from `begin` on. They must be there, so that their number stays a constant.
Value cut_exactly(Value x, int64_t axis, int64_t begin, int64_t count) {
  const Dim& size = x.dim(axis);
  x.graph().check(
      {size - begin - count, "a slice ends at {}, beyond a size of {}", {begin + count, size}});
  return ops::narrow(x, axis, begin, count);
}

Values slice(NodeReader& node) {
  Value x = node.stored(0);
  const OptionalIntegers begins = node.optional_integers("begin");
  const OptionalIntegers ends = node.optional_integers("end");
  OptionalIntegers steps = node.optional_integers("step");
  if (steps.empty()) steps.resize(begins.size());
  require(ends.size() == begins.size() && steps.size() == begins.size(),
          "begin, end and step differ in length");
  for (int64_t axis = 0; axis < std::ssize(begins); ++axis) {
    ops::checked_axis(axis, x.rank());
    const int64_t step = steps[axis].value_or(1);
    // Taking the first of a symbolic dim is how models drop an axis, which must then be 1.
    const bool is_first = begins[axis].value_or(0) == 0 && ends[axis] == 1 && step == 1;
    x = is_first ? cut_exactly(x, axis, 0, 1) : cut(x, axis, begins[axis], ends[axis], step);
  }
  return {x};
}

Values slice_axis(NodeReader& node) {
  const Value x = node.stored(0);
  const int64_t axis = ops::checked_axis(node.integer("axis"), x.rank());
  const int64_t begin = node.integer("begin");
  const std::optional<int64_t> end = node.optional_integer("end");
  if (begin >= 0 && end > begin) return {cut_exactly(x, axis, begin, *end - begin)};
  return {cut(x, axis, begin, end)};
}

Values slice_like(NodeReader& node) {
  Value x = node.stored(0);
  const Value like = node.stored(1);
  Integers axes = node.integers("axes");
  if (axes.empty()) axes = axis_range(0, x.rank());
  for (const int64_t given : axes) {
    const int64_t axis = ops::checked_axis(given, x.rank());
    x = ops::narrow(x, axis, 0, like.dim(ops::checked_axis(axis, like.rank())));
  }
  return {x};
}

Dims equal_lengths(Graph& graph, const Dim& size, int64_t count) {
  graph.check_equal(size % count, 0, "a size of {} cannot be split into {} equal parts",
                    {size, count});
  return {Dims(count, size / count)};
}

Values split_into(NodeReader& node, const std::function<Dims(const Dim&)>& lengths) {
  const Value x = node.stored(0);
  const int64_t axis = ops::checked_axis(node.integer("axis", 1), x.rank());
  Values pieces = ops::split(x, axis, lengths(x.dim(axis)));
  if (!node.flag("squeeze_axis")) return pieces;
  for (Value& piece : pieces) piece = ops::squeeze(piece, {axis});
  return pieces;
}

Values split_evenly(NodeReader& node) {
  const int64_t count = ops::checked_count(node.count("num_outputs"), "pieces");
  return split_into(node,
                    [&](const Dim& size) { return equal_lengths(node.graph(), size, count); });
}

/// `indices` has the start of each piece, the first one's too.
Values split_at(NodeReader& node) {
  const Dims starts = to_dims(node.integers("indices"));
  return split_into(node, [&](const Dim& size) {
    if (node.integer("sections", 0) != 0)
      return equal_lengths(node.graph(), size,
                           ops::checked_count(node.count("sections"), "pieces"));
    require(!starts.empty(), "it has neither sections nor indices");
    Dims lengths = join(part(starts, 1), {size});
    for (size_t i = 0; i < starts.size(); ++i) lengths[i] = lengths[i] - starts[i];
    return lengths;
  });
}

}  // namespace

const OperatorTable slice_operators{
    {"SliceChannel split", split_evenly}, {"_split_v2", split_at},    {"slice crop", slice},
    {"slice_axis", slice_axis},           {"slice_like", slice_like},
};

}  // namespace trivet::mxnet
