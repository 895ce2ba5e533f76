#include "ops/vision/interpolation.h"

#include "ops/math/math.h"

namespace trivet::ops {

Value Filter::weight(Value distance) const {
  const Value d = minimum(abs(distance), dim_like(distance, radius()));
  const Value one = scalar_like(d, 1);
  if (kind == Interpolation::Linear) return one - d;
  // Keys' cubic, in factors, so that it is exactly 0 at 1 and at 2.
  const Value near = (d * (cubic_slope + 2) - 1) * d - 1;
  const Value far = (d - 2) * (d - 2) * cubic_slope;
  return (d - 1) * select(less(d, one), near, far);
}

Value is_within(Value position, const Dim& size) {
  return apply(Op::And, {apply(Op::LessEqual, {scalar_like(position, 0), position}),
                         apply(Op::LessEqual, {position, dim_like(position, size - 1)})});
}

Value clamped_index(Value position, const Dim& size) {
  const Value index = cast(position, DType::I64);
  return minimum(maximum(index, scalar_like(index, 0)), dim_like(index, size - 1));
}

Value weighted(Value x, Value weight) {
  const Value zero = scalar_like(x, 0);
  return select(equal(weight, zero), zero, x * weight);
}

Value to_real(Value x) {
  require(x.dtype() != DType::Bool, "{} cannot be interpolated", x.type());
  return is_float(x.dtype()) ? x : cast(x, DType::F64);
}

Value from_real(Value x, DType type) {
  return cast(is_float(type) ? x : apply(Op::Round, {x}), type);
}

}  // namespace trivet::ops
