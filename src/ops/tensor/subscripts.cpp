#include "ops/tensor/subscripts.h"

#include <algorithm>

#include "ir/primitives/ordering.h"
#include "ops/math/math.h"
#include "ops/tensor/selection.h"
#include "ops/tensor/shaping.h"

namespace trivet::ops {
namespace {

/// An entry for each axis of `x`, with the coordinates of a mask's elements in its place.
Values without_masks(Value x, const Values& indices) {
  Values plain;
  for (const Value index : indices) {
    const bool is_mask = index && index.dtype() == DType::Bool;
    const int64_t axis = std::ssize(plain);
    const int64_t count = is_mask ? index.rank() : 1;
    require(count > 0 && axis + count <= x.rank(), "the indices do not fit the axes of {}",
            x.type());
    if (!is_mask) {
      plain.push_back(index);
      continue;
    }
    const Value found = nonzero(conform(index, part(x.shape(), axis, axis + count), "the mask"));
    for (const Value row : split(found, 0, Dims(count, 1))) plain.push_back(squeeze(row, {0}));
  }
  plain.resize(x.rank());
  return plain;
}

Value flattened(Value x) { return reshape(x, {product(x.shape())}); }

}  // namespace

Value subscript(Value x, const Values& indices) {
  const Values plain = without_masks(x, indices);
  Axes picked;
  Dims common;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (!plain[axis]) continue;
    picked.push_back(axis);
    common = broadcast_shapes(x.graph(), common, plain[axis].shape());
  }
  if (picked.empty()) return x;
  if (picked.size() == 1) return take(x, plain[picked[0]], picked[0]);
  // The indices' own axes stand where they pick, or first if they do not pick side by side.
  const int64_t first = picked.back() - picked[0] < std::ssize(picked) ? picked[0] : 0;
  Dims shape = join(part(x.shape(), 0, first), common);
  const Dims trailing(x.rank() - first - picked.size(), 1);
  Axes axes = axis_range(0, first);
  for (int64_t axis = first; axis < x.rank(); ++axis) {
    axes.push_back(plain[axis] ? -1 : std::ssize(shape));
    if (!plain[axis]) shape.push_back(x.dim(axis));
  }
  Values spread;
  for (const int64_t axis : picked)
    spread.push_back(
        broadcast_to(reshape(plain[axis], join(plain[axis].shape(), trailing)), shape));
  return gather(x, spread, axes);
}

Value assign(Value x, const Values& indices, Value updates, std::optional<Op> op) {
  const Value mask = indices.size() == 1 ? indices[0] : Value();
  if (mask && mask.dtype() == DType::Bool && product(updates.shape()) == 1) {
    // The same for each element, so it does not matter how many the mask has.
    const Value update = reshape(updates, {});
    const Value chosen = unsqueeze(mask, axis_range(mask.rank(), x.rank()));
    return select(broadcast_to(chosen, x.shape()), op ? apply(*op, {x, update}) : update, x);
  }
  const Value places = subscript(reshape(iota(x.graph(), product(x.shape())), x.shape()), indices);
  while (updates.rank() > places.rank()) updates = squeeze(updates, {0});
  const Value each = broadcast_to(updates, places.shape());
  return reshape(scatter(flattened(x), flattened(places), flattened(each), 0, op), x.shape());
}

Value assign_slice(Value x, Value updates, int64_t axis, const Dim& start, int64_t step) {
  axis = checked_axis(axis, x.rank());
  Dims shape = x.shape();
  shape[axis] = updates.dim(axis);
  updates = conform(updates, shape, "the slice");
  if (step != 1) {
    const Value count = coordinate(updates, axis);
    const Value places = count * dim_like(count, step) + dim_like(count, start);
    return scatter(x, broadcast_to(places, shape), updates, axis);
  }
  const Dim end = start + shape[axis];
  Values parts{narrow(x, axis, 0, start), updates, narrow(x, axis, end, x.dim(axis) - end)};
  std::erase_if(parts, [&](Value piece) { return piece.dim(axis) == 0; });
  return parts.empty() ? x : concat(parts, axis);
}

Value strided(Value x, const Dims& shape, const Dims& strides, const Dim& offset) {
  require(shape.size() == strides.size(), "the shape {} cannot have the strides {}", shape,
          strides);
  Value places = broadcast_to(sizes(x.graph(), {offset}, {}), shape);
  for (int64_t axis = 0; axis < places.rank(); ++axis)
    places = places + coordinate(places, axis) * dim_like(places, strides[axis]);
  return take(flattened(x), places, 0);
}

}  // namespace trivet::ops
