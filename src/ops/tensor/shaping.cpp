#include "ops/tensor/shaping.h"

#include <algorithm>

#include "ir/primitives/ordering.h"
#include "ir/reference/known.h"
#include "ops/math/math.h"

namespace trivet::ops {
namespace {

/// For each of `rank` axes, whether it is one of `axes`.
std::vector<bool> mark_axes(const Axes& axes, int64_t rank) {
  std::vector<bool> marked(rank);
  for (const int64_t axis : axes) {
    const int64_t position = checked_axis(axis, rank);
    require(!marked[position], "axis {} is given twice", axis);
    marked[position] = true;
  }
  return marked;
}

/// `position`, counted from the end of `size` if it is negative.
Dim from_start(const Dim& position, const Dim& size) {
  const Dim is_negative = min(max(-position, 0), 1);
  return position + is_negative * size;
}

/// A slice's bound, within [low, high].
Dim clamp_bound(const Dim& bound, const Dim& size, const Dim& low, const Dim& high) {
  // Exporters write "to the end" as the ends of int64, on which arithmetic would overflow.
  if (bound.is_constant() && bound.value() >= max_dim) return high;
  if (bound.is_constant() && bound.value() < -max_dim) return min(low, high);
  return min(max(from_start(bound, size), low), high);
}

Dim count_steps(const Dim& start, const Dim& end, int64_t step) {
  return max(step > 0 ? ceil_div(end - start, step) : ceil_div(start - end, -Dim(step)), 0);
}

/// `indices`, stretched over a result that has `trailing` more axes after theirs.
Value spread(Value indices, const Dims& shape, size_t trailing) {
  return broadcast_to(reshape(indices, join(indices.shape(), Dims(trailing, 1))), shape);
}

/// The `axes` of a `gather` whose table has `leading` axes that follow the result's first, `picked`
/// that the indices pick along, and the rest that follow the result's last.
Axes gather_axes(int64_t leading, int64_t picked, int64_t table_rank, int64_t result_rank) {
  Axes axes = axis_range(0, leading);
  axes.resize(leading + picked, -1);
  while (std::ssize(axes) < table_rank) axes.push_back(result_rank - table_rank + std::ssize(axes));
  return axes;
}

}  // namespace

Value reshape_inferring(Value x, Dims shape) {
  const auto open = std::ranges::find(shape, Dim(-1));
  if (open == shape.end()) return reshape(x, shape);
  require(std::ranges::count(shape, Dim(-1)) == 1, "the shape {} has more than one -1", shape);
  const Dim given = -product(shape);
  require(!proves_le(given, 0), "the -1 in the shape {} cannot be worked out", shape);
  *open = product(x.shape()) / given;
  return reshape(x, shape);
}

Value flatten(Value x, int64_t axis) {
  if (axis != x.rank()) axis = checked_axis(axis, x.rank());
  return reshape(x, {product(part(x.shape(), 0, axis)), product(part(x.shape(), axis))});
}

Value squeeze(Value x, const Axes& axes) {
  const std::vector<bool> removed = mark_axes(axes, x.rank());
  Dims shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Dim& size = x.dim(axis);
    if (removed[axis]) {
      x.graph().check_equal(size, 1, "cannot squeeze axis {}, whose size is {}", {axis, size});
    } else {
      shape.push_back(size);
    }
  }
  return reshape(x, shape);
}

Value unsqueeze(Value x, const Axes& axes) {
  Dims shape;
  auto next = x.shape().begin();
  for (const bool added : mark_axes(axes, x.rank() + std::ssize(axes))) {
    shape.push_back(added ? 1 : *next++);
  }
  return reshape(x, shape);
}

Value transpose_matrix(Value x) {
  require(x.rank() >= 2, "cannot transpose {} as a matrix", x.type());
  Axes order = axis_range(0, x.rank());
  std::swap(order[x.rank() - 2], order.back());
  return transpose(x, order);
}

Value narrow(Value x, int64_t axis, const Dim& start, const Dim& length) {
  return slice_axis(x, checked_axis(axis, x.rank()), start, 1, length);
}

Value slice_clamped(Value x, int64_t axis, const Dim& start, const Dim& end, const Dim& step) {
  axis = checked_axis(axis, x.rank());
  const Dim& size = x.dim(axis);
  // A step beyond any size takes one element, as any larger one would.
  const Dim stride = min(max(step, -max_dim), max_dim);
  const Dim magnitude = max(stride, -stride);
  x.graph().check({magnitude - 1, "a step cannot be 0"});
  const Dim backward = min(max(-stride, 0), 1);
  const Dim first = clamp_bound(start, size, 0, size - backward);
  const Dim stop = clamp_bound(end, size, -backward, size - backward);
  const Dim count = max(ceil_div((stop - first) * (1 - 2 * backward), max(magnitude, 1)), 0);
  if (stride.is_constant()) return slice_axis(x, axis, first, stride, count);
  const Value steps = iota(x.graph(), count);
  return take(x, steps * dim_like(steps, stride) + dim_like(steps, first), axis);
}

Value reverse(Value x, int64_t axis) {
  axis = checked_axis(axis, x.rank());
  return slice_axis(x, axis, x.dim(axis) - 1, -1, x.dim(axis));
}

Values split(Value x, int64_t axis, const Dims& lengths) {
  const Dim& size = x.dim(checked_axis(axis, x.rank()));
  const Dim total = dot(lengths, Dims(lengths.size(), 1));
  x.graph().check_equal(total, size, "the pieces add up to {}, but the axis has size {}",
                        {total, size});
  Values pieces;
  Dim start;
  for (const Dim& length : lengths) {
    pieces.push_back(narrow(x, axis, start, length));
    start = start + length;
  }
  return pieces;
}

Value range(Graph& graph, const Dim& start, const Dim& limit, int64_t step) {
  require(step != 0, "a step cannot be 0");
  Value values = iota(graph, count_steps(start, limit, step));
  if (step != 1) values = values * dim_like(values, step);
  return start == 0 ? values : values + dim_like(values, start);
}

Value coordinate(Value x, int64_t axis) {
  axis = checked_axis(axis, x.rank());
  Dims shape(x.rank(), 1);
  shape[axis] = x.dim(axis);
  return reshape(iota(x.graph(), x.dim(axis)), shape);
}

Value take(Value table, Value indices, int64_t axis) {
  axis = checked_axis(axis, table.rank());
  const Dims after = part(table.shape(), axis + 1);
  const Dims shape = join(join(part(table.shape(), 0, axis), indices.shape()), after);
  const std::optional<Dims> known =
      is_integer(indices.dtype()) ? known_dims(indices) : std::nullopt;
  if (known && known->size() == 1) {  // A view is cheaper, and needs no check per element.
    const Dim& size = table.dim(axis);
    const Dim position = from_start(known->front(), size);
    table.graph().check({min(position, size - 1 - position),
                         "index {} is out of range for a size of {}",
                         {known->front(), size}});
    return reshape(narrow(table, axis, position, 1), shape);
  }
  return gather(table, {spread(indices, shape, after.size())},
                gather_axes(axis, 1, table.rank(), std::ssize(shape)));
}

Value gather_elements(Value table, Value indices, int64_t axis) {
  require(table.rank() == indices.rank(), "the table {} and the indices {} differ in rank",
          table.type(), indices.type());
  return gather(table, {indices},
                gather_axes(checked_axis(axis, table.rank()), 1, table.rank(), table.rank()));
}

Value gather_nd(Value table, Value indices, int64_t batch_axes) {
  require(batch_axes >= 0 && batch_axes < std::min(table.rank(), indices.rank()),
          "the table {} and the indices {} cannot share {} batch axes", table.type(),
          indices.type(), batch_axes);
  const int64_t most = table.rank() - batch_axes;
  const int64_t picked = indices.dim(-1).is_constant() ? indices.dim(-1).value() : 0;
  require(picked >= 1 && picked <= most,
          "the last size of the indices {} must be a number from 1 to {}", indices.type(), most);
  indices =
      conform(indices, join(part(table.shape(), 0, batch_axes), part(indices.shape(), batch_axes)),
              "the indices");
  const Dims after = part(table.shape(), batch_axes + picked);
  const Dims shape = join(part(indices.shape(), 0, -1), after);
  Values coordinates;
  for (const Value column : split(indices, -1, Dims(picked, 1))) {
    coordinates.push_back(spread(squeeze(column, {-1}), shape, after.size()));
  }
  return gather(table, coordinates,
                gather_axes(batch_axes, picked, table.rank(), std::ssize(shape)));
}

Value scatter_nd(Value table, Value indices, Value updates, std::optional<Op> op) {
  require(is_signed(indices.dtype()) && indices.rank() >= 1 && indices.dim(-1).is_constant() &&
              indices.dim(-1).value() <= table.rank(),
          "the indices {} must be signed, with a last size that is a number up to {}",
          indices.type(), table.rank());
  const int64_t picked = indices.dim(-1).value();
  const Dims tuples = part(indices.shape(), 0, -1);
  const Dims row = part(table.shape(), picked);
  updates = conform(updates, join(tuples, row), "the updates");
  indices = reshape(indices, {product(tuples), picked});
  Value rows = scalar(table.graph(), make_integer(DType::I64, 0));
  for (int64_t axis = 0; axis < picked; ++axis) {
    // Looking a coordinate up checks it against its own axis, and wraps it if it is negative.
    const Value at = take(iota(table.graph(), table.dim(axis)), narrow(indices, 1, axis, 1), 0);
    rows = rows * dim_like(at, table.dim(axis)) + at;
  }
  const Dims flat{product(tuples), product(row)};
  const Value matrix = reshape(table, {product(part(table.shape(), 0, picked)), product(row)});
  return reshape(scatter(matrix, broadcast_to(rows, flat), reshape(updates, flat), 0, op),
                 table.shape());
}

}  // namespace trivet::ops
