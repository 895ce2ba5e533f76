#include "ops/tensor/selection.h"

#include <algorithm>

#include "ir/primitives/ordering.h"
#include "ir/reference/known.h"
#include "ops/control/control.h"
#include "ops/math/math.h"
#include "ops/tensor/searching.h"
#include "ops/tensor/shaping.h"

namespace trivet::ops {
namespace {

/// The stable order of a matrix's rows: by its last column, and then by each earlier one in turn.
Value lexicographic_order(Value rows) {
  const Dim width = rows.dim(1);
  if (width == 1) return argsort(squeeze(rows, {1}), 0);
  const LoopBody by_column = [&](Region& region, const Dim& step, const Values& state) {
    const Value column = squeeze(narrow(region.capture(rows), 1, width - 1 - step, 1), {1});
    return Iteration{{take(state[0], argsort(take(column, state[0], 0), 0), 0)}};
  };
  return loop(rows.graph(), width, {iota(rows.graph(), rows.dim(0))}, by_column)[0];
}

/// Whether each row of a matrix is the first, or differs from the one before.
Value starts_run(Value rows) {
  const Value previous = pad(rows, {1, 0}, {-1, 0}, scalar_like(rows, 0));
  const Value same =
      apply(Op::Or, {equal(rows, previous), apply(Op::And, {is_nan(rows), is_nan(previous)})});
  const Value differs = apply(Op::Not, {squeeze(reduce(Op::Min, same, {1}), {1})});
  const Value position = coordinate(differs, 0);
  return apply(Op::Or, {differs, equal(position, scalar_like(position, 0))});
}

}  // namespace

Value nonzero_positions(Value x) {
  const Value all = iota(x.graph(), product(x.shape()));
  // Before there was an operator for ranges, exporters took the nonzeros of a tensor of ones.
  const std::optional<Scalar> uniform = known_scalar(x);
  if (uniform && convert(*uniform, DType::Bool).integer != 0) return all;
  const Value kept = cast(cast(reshape(x, all.shape()), DType::Bool), DType::I64);
  const Dim count = read_size(sum(kept, {0}));
  // Those that are kept are numbered from 1, and the rest all land on 0.
  const Value numbers = scan(Op::Add, kept, 0) * kept;
  const Value table = broadcast_to(scalar_like(all, 0), {count + 1});
  return narrow(scatter(table, numbers, all, 0), 0, 1, count);
}

Value nonzero(Value x) {
  const Value positions = unsqueeze(nonzero_positions(x), {0});
  if (x.rank() == 0) return narrow(positions, 0, 0, 0);
  const Dims strides = dense_strides(x.shape());
  Values coordinates;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Value steps = positions / dim_like(positions, strides[axis]);
    coordinates.push_back(axis == 0 ? steps
                                    : apply(Op::Rem, {steps, dim_like(steps, x.dim(axis))}));
  }
  return concat(coordinates, 0);
}

Distinct find_distinct(Value x, int64_t axis, bool sorted) {
  axis = checked_axis(axis, x.rank());
  Axes axis_first = axis_range(0, x.rank());
  std::rotate(axis_first.begin(), axis_first.begin() + axis, axis_first.begin() + axis + 1);
  const Value rows = flatten(transpose(x, axis_first), 1);
  const Value order = lexicographic_order(rows);
  const Value starts = starts_run(take(rows, order, 0));
  const Value begins = nonzero_positions(starts);
  const Value ends = pad(begins, {-1}, {1}, dim_like(begins, rows.dim(0)));
  const Value runs = scan(Op::Add, cast(starts, DType::I64), 0) - 1;
  const Distinct found{take(order, begins, 0), scatter(runs, order, runs, 0), ends - begins};
  if (sorted) return found;
  const Value places = sorted_places(found.first, 0, Order::Ascending, begins.dim(0));
  return {scatter(found.first, places, found.first, 0), take(places, found.inverse, 0),
          scatter(found.counts, places, found.counts, 0)};
}

}  // namespace trivet::ops
