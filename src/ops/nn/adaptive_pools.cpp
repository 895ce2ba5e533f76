#include "ops/nn/adaptive_pools.h"

#include "ops/math/math.h"
#include "ops/nn/layers.h"
#include "ops/tensor/shaping.h"

namespace trivet::ops {
namespace {

/// The window of a plain pool that does the same, if there is one.
std::optional<Window> even_window(Value x, const Dims& space) {
  Dims size;
  for (const int64_t axis : spatial_axes(x)) {
    const Dim& count = space[size.size()];
    size.push_back(x.dim(axis) / count);
    if (!size.back().is_constant() || size.back() * count != x.dim(axis)) return std::nullopt;
  }
  const Dims none(size.size(), 0);
  return Window{size, size, Dims(size.size(), 1), none, none};
}

/// Gathers as many taps as the longest window has. A shorter one repeats its last.
Value pool_axis(Op op, Value x, int64_t axis, const Dim& count) {
  const Dim length = x.dim(axis);
  if (count == length) return x;
  const Value number = unsqueeze(iota(x.graph(), count), {1});
  const auto size = [&](const Dim& d) { return dim_like(number, d); };
  const Value first = number * size(length) / size(count);
  const Value last = (number * size(length) + size(length - 1)) / size(count);
  const Value taps = first + iota(x.graph(), ceil_div(length, count) + 1);
  const Value taken = take(x, minimum(taps, last), axis);
  if (op == Op::Max) return squeeze(reduce(op, taken, {axis + 1}), {axis + 1});
  const auto along_axis = [&](Value v) { return unsqueeze(v, axis_range(2, x.rank() - axis + 1)); };
  const Value terms = select(along_axis(less(last, taps)), scalar_like(x, 0), taken);
  const Value counts = along_axis(cast(last - first + 1, x.dtype()));
  return squeeze(sum(terms, {axis + 1}) / counts, {axis + 1});
}

Value adaptive_pool(Op op, Value x, const Dims& space) {
  require(space.size() == spatial_axes(x).size(), "{} cannot be pooled to {}", x.type(), space);
  for (const Dim& count : space) x.graph().check({count - 1, "cannot pool to {}", {count}});
  const bool is_max = op == Op::Max;
  if (space == part(x.shape(), 2)) return x;
  if (product(space) == 1) return is_max ? global_max_pool(x) : global_average_pool(x);
  if (const std::optional<Window> window = even_window(x, space)) {
    return is_max ? max_pool(x, *window, Rounding::Down)
                  : average_pool(x, *window, Rounding::Down, true);
  }
  for (const int64_t axis : spatial_axes(x)) x = pool_axis(op, x, axis, space[axis - 2]);
  return x;
}

}  // namespace

Value adaptive_average_pool(Value x, const Dims& space) { return adaptive_pool(Op::Add, x, space); }
Value adaptive_max_pool(Value x, const Dims& space) { return adaptive_pool(Op::Max, x, space); }

}  // namespace trivet::ops
