// Operators that repeat, mirror or mask elements by their coordinates.
#include "ops/tensor/patterns.h"

#include "frontend/onnx/ops/standard/families.h"
#include "frontend/onnx/tensors.h"
#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::onnx {
namespace {

Value int64_scalar(NodeReader& node, int64_t value) {
  return ops::scalar(node.graph(), make_integer(DType::I64, value));
}

Values tile(NodeReader& node) {
  node.keep_halves();
  return {ops::tile(node.input(0), node.sizes(1, "repeats", ops::Sign::NotNegative))};
}

Values reverse_sequence(NodeReader& node) {
  node.keep_halves();
  const int64_t batch = node.integer("batch_axis").value_or(1);
  const int64_t time = node.integer("time_axis").value_or(0);
  require((batch == 0 && time == 1) || (batch == 1 && time == 0),
          "batch_axis and time_axis must be 0 and 1 in some order, but are {} and {}", batch, time);
  const Value x = node.input(0);
  require(x.rank() >= 2, "the input needs a batch and time, but is {}", x.type());
  return {ops::reverse_sequences(x, node.input(1), batch, time)};
}

Values trilu(NodeReader& node) {
  const Value x = node.input(0);
  const Value given = node.optional_input(1);
  const Value k = given ? ops::reshape(given, {}) : int64_scalar(node, 0);
  const bool upper = node.integer("upper").value_or(1) != 0;
  return {upper ? ops::upper_triangle(x, k) : ops::lower_triangle(x, k)};
}

Values eye_like(NodeReader& node) {
  node.keep_halves();
  const Value x = node.input(0);
  require(x.rank() == 2, "{} is not a matrix", x.type());
  const std::optional<int64_t> type = node.integer("dtype");
  const Value eye = ops::eye_like(x, int64_scalar(node, node.integer("k").value_or(0)));
  return {ops::cast(eye, type ? to_dtype(*type) : x.dtype())};
}

Values one_hot(NodeReader& node) {
  node.keep_halves();
  Value indices = ops::cast(node.input(0), DType::I64);
  const Dim depth = ops::read_size(ops::cast(node.input(1), DType::I64));
  const Values off_and_on = ops::split(ops::conform(node.input(2), {2}, "values"), 0, {1, 1});
  if (node.opset() >= 11) {
    const Value negative = ops::less(indices, ops::scalar_like(indices, 0));
    indices = ops::select(negative, indices + ops::dim_like(indices, depth), indices);
  }
  const Value hot = ops::one_hot(indices, depth, node.integer("axis").value_or(-1));
  return {ops::select(hot, off_and_on[1], off_and_on[0])};
}

}  // namespace

const OperatorTable pattern_operators{
    {"EyeLike", eye_like}, {"OneHot", one_hot}, {"ReverseSequence", reverse_sequence},
    {"Tile", tile},        {"Trilu", trilu},
};

}  // namespace trivet::onnx
