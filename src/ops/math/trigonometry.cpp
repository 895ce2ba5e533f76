#include "ops/math/trigonometry.h"

#include <numbers>

#include "ops/math/math.h"

namespace trivet::ops {
namespace {

Value one_minus(Value x) { return scalar_like(x, 1) - x; }

/// `log1p(excess)`, for an `excess` that tends to `2 * x` and so overflows before `x` does.
Value area(Value x, Value excess) {
  const Value is_large = less(scalar_like(x, 0x1p28), x);
  const Value result = log1p(select(is_large, x - 1, excess));
  return select(is_large, result + std::numbers::ln2, result);
}

}  // namespace

Value tan(Value x) { return sin(x) / cos(x); }

Value asin(Value x) { return atan(x / sqrt(one_minus(x) * (x + 1))); }

Value acos(Value x) { return atan(sqrt(one_minus(x) / (x + 1))) * 2; }

Value atan2(Value y, Value x) {
  // The reciprocal shows the sign of a zero, and the number itself that of an infinity.
  const auto is_negative = [](Value v) { return less(v + reciprocal(v), scalar_like(v, 0)); };
  // Two zeros, like two infinities, have no quotient.
  const Value slope = select(equal(abs(y), abs(x)), sign(abs(y)), abs(y / x));
  const Value acute = atan(slope);
  const Value angle = select(is_negative(x), -acute + std::numbers::pi, acute);
  return select(is_negative(y), -angle, angle);
}

Value sinh(Value x) { return tanh(x) * cosh(x); }

Value cosh(Value x) {
  const Value root = exp(abs(x) * 0.5);  // e^|x| overflows a little before its half does.
  const Value rising = root * 0.5 * root;
  return rising + scalar_like(x, 0.25) / rising;
}

Value asinh(Value x) {
  const Value size = abs(x);
  const Value square = x * x;
  return area(size, size + square / (sqrt(square + 1) + 1)) * sign(x);
}

Value acosh(Value x) {
  const Value above = x - 1;
  return area(x, above + sqrt(above) * sqrt(x + 1));
}

Value atanh(Value x) {
  const Value size = abs(x);
  return log1p(size * 2 / one_minus(size)) * 0.5 * sign(x);
}

}  // namespace trivet::ops
