#include "ops/tensor/patterns.h"

#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::ops {
namespace {

/// The position in an axis of `size` that each of `positions`, which lie outside it, shows.
Value fold_inside(Value positions, const Dim& size, Border border) {
  if (border == Border::Wrap) return floor_mod(positions, dim_like(positions, size));
  if (border == Border::Edge) {
    return minimum(maximum(positions, scalar_like(positions, 0)), dim_like(positions, size - 1));
  }
  const Value period = dim_like(positions, max(2 * size - 2, 1));
  const Value phase = floor_mod(positions, period);
  return minimum(phase, period - phase);
}

/// Only the borders are gathered. All between them is a plain copy.
Value pad_axis(Value x, int64_t axis, const Dim& before, const Dim& after, Border border) {
  const Dim& size = x.dim(axis);
  const auto outside = [&](const Dim& start, const Dim& count) {
    return take(x, fold_inside(range(x.graph(), start, start + count, 1), size, border), axis);
  };
  x.graph().check(
      {max(size - 1, -before - after), "axis {} is empty, so has nothing to pad with", {axis}});
  Values parts;
  if (before != 0) parts.push_back(outside(-before, before));
  parts.push_back(x);
  if (after != 0) parts.push_back(outside(size, after));
  return concat(parts, axis);
}

/// Which diagonal each element of the last two axes is on.
Value diagonals(Value x) {
  require(x.rank() >= 2, "{} is not a matrix", x.type());
  const Value rows = unsqueeze(iota(x.graph(), x.dim(-2)), {1});
  return iota(x.graph(), x.dim(-1)) - rows;
}

}  // namespace

Value tile(Value x, const Dims& repeats) {
  require(std::ssize(repeats) == x.rank(), "the repeats {} do not fit {}", repeats, x.type());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    const Dims outer = part(x.shape(), 0, axis);
    Dims inner = part(x.shape(), axis);
    const Value copies =
        broadcast_to(unsqueeze(x, {axis}), join(join(outer, {repeats[axis]}), inner));
    inner[0] = inner[0] * repeats[axis];
    x = reshape(copies, join(outer, inner));
  }
  return x;
}

Value pad_with_copies(Value x, const Dims& before, const Dims& after, Border border) {
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Dim start = max(-before[axis], 0);
    x = narrow(x, axis, start, x.dim(axis) - start + min(after[axis], 0));
    x = pad_axis(x, axis, max(before[axis], 0), max(after[axis], 0), border);
  }
  return x;
}

Value reverse_sequences(Value x, Value lengths, int64_t batch_axis, int64_t time_axis) {
  const Value time = coordinate(x, time_axis);
  lengths = conform(cast(lengths, DType::I64), {x.dim(batch_axis)}, "the lengths");
  lengths = reshape(lengths, coordinate(x, batch_axis).shape());
  const Value source = select(less(time, lengths), lengths - 1 - time, time);
  return gather_elements(x, broadcast_to(source, x.shape()), time_axis);
}

Value upper_triangle(Value x, Value diagonal) {
  return select(less(diagonals(x), diagonal), scalar_like(x, 0), x);
}

Value lower_triangle(Value x, Value diagonal) {
  return select(less(diagonal, diagonals(x)), scalar_like(x, 0), x);
}

Value eye_like(Value like, Value diagonal) { return equal(diagonals(like), diagonal); }

Value one_hot(Value indices, const Dim& depth, int64_t axis) {
  const Value column = unsqueeze(indices, {axis});
  const Dims trailing(column.rank() - 1 - checked_axis(axis, column.rank()), 1);
  return equal(column, reshape(iota(indices.graph(), depth), join({depth}, trailing)));
}

}  // namespace trivet::ops
