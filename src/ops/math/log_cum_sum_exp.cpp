// A scan of exp(x - shift) would not do: no one shift suits all the prefixes. Instead each step
// doubles the number of elements that a position has summed.
#include "ops/math/log_cum_sum_exp.h"

#include <limits>

#include "ops/control/control.h"
#include "ops/math/math.h"

namespace trivet::ops {
namespace {

Value log_add_exp(Value a, Value b) {
  // Equal infinities have no difference.
  const Value gap = select(equal(a, b), scalar_like(a, 0), -abs(a - b));
  return maximum(a, b) + log1p(exp(gap));
}

Value add_earlier(Value sums, int64_t axis, const Dim& distance) {
  Dims before(sums.rank(), 0);
  Dims after = before;
  before[axis] = min(distance, sums.dim(axis));
  after[axis] = -before[axis];
  const Value nothing = scalar_like(sums, -std::numeric_limits<double>::infinity());
  return log_add_exp(sums, pad(sums, before, after, nothing));
}

}  // namespace

Value log_cum_sum_exp(Value x, int64_t axis) {
  require(is_float(x.dtype()), "{} does not hold floats", x.type());
  axis = checked_axis(axis, x.rank());
  const Dim length = x.dim(axis);
  if (length.is_constant()) {
    for (int64_t distance = 1; distance < length.value(); distance *= 2) {
      x = add_earlier(x, axis, distance);
    }
    return x;
  }
  const auto step = [&](Region& region, const Dim& i, const Values& state) -> Iteration {
    const Value steps = sizes(region.graph(), {i}, {});
    const Value distance = apply(Op::ShiftLeft, {scalar_like(steps, 1), steps});
    return {.state = {add_earlier(state[0], axis, read_size(distance))},
            .again = less(distance * 2, dim_like(distance, length))};
  };
  return loop(x.graph(), max_dim, {x}, step)[0];
}

}  // namespace trivet::ops
