// Operators that cut, join, pad and gather.
#include <algorithm>

#include "frontend/onnx/ops/standard/families.h"
#include "ops/math/math.h"
#include "ops/tensor/patterns.h"
#include "ops/tensor/shaping.h"

namespace trivet::onnx {
namespace {

/// Distinct positions in [0, rank): those given, or else the first `count`.
ops::Axes axes_or_first(const std::optional<Dims>& given, int64_t count, int64_t rank) {
  ops::Axes axes;
  for (const int64_t axis : given ? numbers(*given, "axes") : axis_range(0, count)) {
    const int64_t position = ops::checked_axis(axis, rank);
    require(std::ranges::count(axes, position) == 0, "axis {} is given twice", axis);
    axes.push_back(position);
  }
  return axes;
}

Values slice(NodeReader& node) {
  node.keep_halves();
  Value x = node.input(0);
  const Dims starts = required(node.list(1, "starts", 10), "starts");
  const Dims ends = required(node.list(2, "ends", 10), "ends");
  const size_t count = starts.size();
  const ops::Axes axes = axes_or_first(node.list(3, "axes", 10), count, x.rank());
  const Dims steps = node.optional_dims(4, "steps").value_or(Dims(count, 1));
  require(ends.size() == count && axes.size() == count && steps.size() == count,
          "it has {} starts, {} ends, {} axes and {} steps", count, ends.size(), axes.size(),
          steps.size());
  for (size_t i = 0; i < count; ++i)
    x = ops::slice_clamped(x, axes[i], starts[i], ends[i], steps[i]);
  return {x};
}

/// Equal pieces. With `num_outputs`, the last may be shorter.
Dims even_pieces(NodeReader& node, const Dim& size) {
  const int64_t count = node.output_count();
  const std::optional<int64_t> stated = node.integer("num_outputs");
  require(count > 0, "it has no outputs");
  require(stated.value_or(count) == count, "num_outputs is {}, but it has {} outputs",
          stated.value_or(count), count);
  Dims lengths(count, ceil_div(size, count));
  if (stated) lengths.back() = size - lengths[0] * (count - 1);
  return lengths;
}

Values split(NodeReader& node) {
  node.keep_halves();
  const Value x = node.input(0);
  const int64_t axis = ops::checked_axis(node.integer("axis").value_or(0), x.rank());
  const std::optional<Dims> given = node.list(1, "split", 13);
  const Dims lengths = given ? *given : even_pieces(node, x.dim(axis));
  require(std::ssize(lengths) == node.output_count(), "split is {}, but it has {} outputs", lengths,
          node.output_count());
  return ops::split(x, axis, lengths);
}

Values concat(NodeReader& node) {
  node.keep_halves();
  return {ops::concat(node.inputs(), required(node.integer("axis"), "axis"))};
}

Value pad_value(NodeReader& node, Value x) {
  if (node.opset() < 11) return ops::scalar_like(x, node.real("value").value_or(0));
  const Value given = node.optional_input(2);
  return given ? ops::reshape(given, {}) : ops::scalar_like(x, 0);
}

ops::Border border_of(std::string_view mode) {
  if (mode == "edge") return ops::Border::Edge;
  if (mode == "reflect") return ops::Border::Reflect;
  require(mode == "wrap", "mode cannot be {}", quote(mode));
  return ops::Border::Wrap;
}

/// `after`, written so that the padded size is a single atom. Amounts from data make it a sum of
/// five terms, which strides would multiply out to hundreds.
Dim plain_padding(Value x, int64_t axis, const Dim& before, const Dim& after) {
  const Dim total = before + x.dim(axis) + after;
  if (total.terms().size() <= 2) return after;
  x.graph().check({total, "a size cannot be {}", {total}});
  return max(total, 0) - before - x.dim(axis);
}

Values pad(NodeReader& node) {
  node.keep_halves();
  const Value x = node.input(0);
  const std::string_view mode = node.text("mode").value_or("constant");
  const Dims pads = required(node.list(1, "pads", 11), "pads");
  const ops::Axes axes = axes_or_first(node.optional_dims(3, "axes"), x.rank(), x.rank());
  require(pads.size() == 2 * axes.size(), "pads needs {} entries, but is {}", 2 * axes.size(),
          pads);
  Dims before(x.rank(), 0);
  Dims after(x.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = pads[i];
    after[axes[i]] = plain_padding(x, axes[i], pads[i], pads[axes.size() + i]);
  }
  const Value fill = pad_value(node, x);
  if (mode == "constant") return {ops::pad(x, before, after, fill)};
  return {ops::pad_with_copies(x, before, after, border_of(mode))};
}

Values gather(NodeReader& node) {
  node.keep_halves();
  return {ops::take(node.input(0), node.input(1), node.integer("axis").value_or(0))};
}

Values gather_elements(NodeReader& node) {
  node.keep_halves();
  return {ops::gather_elements(node.input(0), node.input(1), node.integer("axis").value_or(0))};
}

Values gather_nd(NodeReader& node) {
  node.keep_halves();
  return {ops::gather_nd(node.input(0), node.input(1), node.integer("batch_dims").value_or(0))};
}

}  // namespace

const OperatorTable indexing_operators{
    {"Concat", concat},      {"Gather", gather}, {"GatherElements", gather_elements},
    {"GatherND", gather_nd}, {"Pad", pad},       {"Slice", slice},
    {"Split", split},
};

}  // namespace trivet::onnx
