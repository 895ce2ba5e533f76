// Operators that keep some elements, so that the sizes of their results depend on data.
#include "ops/tensor/selection.h"

#include "frontend/onnx/ops/standard/families.h"
#include "ops/tensor/shaping.h"
#include "ops/vision/suppression.h"

namespace trivet::onnx {
namespace {

/// The input and its axis. Without one, the input is flattened.
std::pair<Value, int64_t> input_and_axis(NodeReader& node) {
  const Value x = node.input(0);
  if (const std::optional<int64_t> axis = node.integer("axis")) return {x, *axis};
  return {ops::reshape(x, {product(x.shape())}), 0};
}

Values compress(NodeReader& node) {
  node.keep_halves();
  const auto [x, axis] = input_and_axis(node);
  const Value condition = node.input(1);
  require(condition.rank() == 1, "the condition must be a vector, but is {}", condition.type());
  return {ops::take(x, ops::nonzero_positions(condition), axis)};
}

Values unique(NodeReader& node) {
  const auto [x, axis] = input_and_axis(node);
  const auto [first, inverse, counts] =
      ops::find_distinct(x, axis, node.integer("sorted").value_or(1) != 0);
  return {ops::take(x, first, axis), first, inverse, counts};
}

Values non_max_suppression(NodeReader& node) {
  const Value boxes = node.input(0);
  const Value most = node.optional_input(2);
  const Value overlap = node.optional_input(3);
  const Value floor = node.optional_input(4);
  const bool centred = node.flag("center_point_box");
  return {ops::non_max_suppression(
      boxes, node.input(1),
      {.format = centred ? ops::BoxFormat::CentreAndSize : ops::BoxFormat::Corners,
       .most = most ? ops::read_count(most) : 0,
       .max_overlap = overlap ? ops::reshape(overlap, {}) : ops::scalar_like(boxes, 0),
       .score_floor = floor ? ops::reshape(floor, {}) : Value()})};
}

}  // namespace

const OperatorTable selection_operators{
    {"Compress", compress},
    {"NonMaxSuppression", non_max_suppression},
    {"NonZero", unary<ops::nonzero>},
    {"Unique", unique},
};

}  // namespace trivet::onnx
