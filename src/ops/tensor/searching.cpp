#include "ops/tensor/searching.h"

#include <limits>

#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::ops {
namespace {

/// `arg_extreme`, where an empty axis is no error.
Value find_extreme(Op op, Value x, int64_t axis, Tie tie) {
  Value wins = equal(x, reduce(op, x, {axis}));
  if (is_float(x.dtype())) wins = apply(Op::Or, {wins, is_nan(x)});
  // Narrow positions keep a vector of them in one register.
  const bool fits = proves_le(x.dim(axis), std::numeric_limits<int32_t>::max());
  const Value positions = cast(coordinate(x, axis), fits ? DType::I32 : DType::I64);
  const Op by = tie == Tie::First ? Op::Min : Op::Max;
  const Value neutral = scalar(x.graph(), identity(by, positions.dtype()));
  return cast(reduce(by, select(wins, positions, neutral), {axis}), DType::I64);
}

}  // namespace

Value arg_extreme(Op op, Value x, int64_t axis, Tie tie) {
  axis = checked_axis(axis, x.rank());
  x.graph().check({x.dim(axis) - 1, "axis {} is empty, so has no " + to_text(op), {axis}});
  return find_extreme(op, x, axis, tie);
}

Value argsort(Value x, int64_t axis, Order order, const std::optional<Dim>& count) {
  axis = checked_axis(axis, x.rank());
  const Dim kept = count.value_or(x.dim(axis));
  const Value places = sorted_places(x, axis, order, kept);
  const Value positions = broadcast_to(coordinate(x, axis), x.shape());
  Dims shape = x.shape();
  shape[axis] = min(kept + 1, shape[axis]);  // The extra place takes all that are not kept.
  const Value table = broadcast_to(scalar_like(places, 0), shape);
  return narrow(scatter(table, places, positions, axis), axis, 0, kept);
}

Value hardmax(Value x, int64_t axis) {
  const Value first = find_extreme(Op::Max, x, checked_axis(axis, x.rank()), Tie::First);
  return cast(equal(coordinate(x, axis), first), x.dtype());
}

}  // namespace trivet::ops
