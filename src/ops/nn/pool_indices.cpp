#include "ops/nn/pool_indices.h"

#include "ir/primitives/ordering.h"
#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::ops {
namespace {

/// The column-major number of each row-major `position` in `space`.
Value column_major(Value position, const Dims& space) {
  Value result = scalar_like(position, 0);
  for (auto size = space.rbegin(); size != space.rend(); ++size) {
    const Value length = dim_like(position, *size);
    result = result * length + apply(Op::Rem, {position, length});
    position = position / length;
  }
  return result;
}

}  // namespace

Value max_pool_indices(Value x, Value pooled, const Window& window, SpaceOrder order) {
  const Dims space = part(x.shape(), 2);
  const int64_t rank = std::ssize(space);
  // The search runs over [batch, channels, taps..., pooled space...].
  const Axes tap_axes = axis_range(2, 2 + rank);
  const Value maxima = unsqueeze(pooled, tap_axes);
  const Dims shape = join(join(part(x.shape(), 0, 2), window.size), part(pooled.shape(), 2));
  const Value domain = broadcast_to(maxima, shape);
  const Value zero = scalar(x.graph(), make_integer(DType::I64, 0));
  const Value none = dim_like(zero, product(space));
  Value position = zero;
  Value in_padding = cast(zero, DType::Bool);
  for (int64_t i = 0; i < rank; ++i) {
    const Value at = coordinate(domain, 2 + rank + i) * dim_like(zero, window.strides[i]) +
                     coordinate(domain, 2 + i) * dim_like(zero, window.dilations[i]) -
                     dim_like(zero, window.before[i]);
    const Value clamped = minimum(maximum(at, zero), dim_like(zero, space[i] - 1));
    in_padding = apply(Op::Or, {in_padding, apply(Op::Not, {equal(at, clamped)})});
    position = position * dim_like(zero, space[i]) + clamped;
  }
  const Value planes = reshape(x, {x.dim(0), x.dim(1), product(space)});
  const Value taps = gather(planes, {broadcast_to(position, shape)}, {0, 1, -1});
  const Value wins = apply(Op::Or, {equal(taps, maxima), is_nan(taps)});
  const Value candidates = select(wins, select(in_padding, none, position), none);
  Value found = squeeze(reduce(Op::Min, candidates, tap_axes), tap_axes);
  if (order == SpaceOrder::ColumnMajor) found = column_major(found, space);
  const Value plane = coordinate(pooled, 0) * dim_like(zero, x.dim(1)) + coordinate(pooled, 1);
  return plane * dim_like(zero, product(space)) + found;
}

Value max_unpool(Value pooled, Value indices, const Dims& shape) {
  const Dims flat{product(pooled.shape())};
  indices = reshape(conform(indices, pooled.shape(), "the indices"), flat);
  const Value zeros = broadcast_to(scalar_like(pooled, 0), {product(shape)});
  return reshape(scatter(zeros, indices, reshape(pooled, flat), 0), shape);
}

}  // namespace trivet::ops
