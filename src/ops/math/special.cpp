#include "ops/math/special.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "ops/math/math.h"
#include "ops/nn/activations.h"

namespace trivet::ops {
namespace {

using std::numbers::pi;

constexpr double infinity = std::numeric_limits<double>::infinity();

Value wide(Value x) { return cast(x, DType::F64); }
Value round(Value x) { return apply(Op::Round, {x}); }
Value is_below(Value x, double bound) { return less(x, scalar_like(x, bound)); }

Value within(Value x, double bound) {
  return clip(x, scalar_like(x, -bound), scalar_like(x, bound));
}

/// The nearest power of `base` is divided out, so that only a small remainder is rounded.
Value float64_log(Value x, double base) {
  const double scale = 1 / std::log(base);
  const Value whole = within(round(log(x) * scale), std::floor(708 * scale));  // No overflow.
  return whole + log(x / pow(scalar_like(x, base), whole)) * scale;
}

/// The same with a power of 2, which needs no call. The two parts are joined in float64.
Value float32_log(Value x, double base) {
  const Value exponent = within(round(log(x) * std::numbers::log2e), 126);
  const Value bits = (-cast(exponent, DType::I32) + 127) * (1 << 23);
  const Value rest = log(x * bitcast(bits, DType::F32));
  return (wide(exponent) * std::numbers::ln2 + wide(rest)) * (1 / std::log(base));
}

Value log_to_base(Value x, double base) {
  if (x.dtype() == DType::F64) return float64_log(x, base);
  return cast(float32_log(cast(x, DType::F32), base), x.dtype());
}

/// e^(-x^2). Rounding the square would cost x^2 units in the last place, so its head is exact.
Value gaussian(Value x) {
  const Value head = round(x * 64) * (1.0 / 64);
  return exp(-(head * head)) * exp((head - x) * (head + x));
}

/// For a positive x, erfc is x e^(-x^2) / pi times the integral of e^(-t^2) / (t^2 + x^2) over all
/// t. The trapezoid rule gives that to e^(-(pi / step)^2), but for a term from the poles at +-ix.
Value erfc_tail(Value x) {
  const double step = x.dtype() == DType::F64 ? 0.5 : 0.75;
  const Value square = x * x;
  Value total = scalar_like(x, 0.5) / square;
  for (int i = 1; i * step <= pi / step; ++i) {
    const double t = i * step;
    total = total + scalar_like(x, std::exp(-t * t)) / (square + t * t);
  }
  const Value poles = scalar_like(x, 2) / (exp(x * (2 * pi / step)) - 1);
  const Value estimate = x * total * (2 * step / pi) * gaussian(x);
  return select(is_below(x, pi / step), estimate - poles, estimate);
}

}  // namespace

Value log2(Value x) { return log_to_base(x, 2); }

Value log10(Value x) { return log_to_base(x, 10); }

Value cbrt(Value x) {
  const Value size = abs(wide(x));
  const Value guess = pow(size, scalar_like(size, 1.0 / 3));
  // A step of Newton's makes up for the rounded exponent. At 0 and at infinity it has no value.
  const Value better = guess - (guess - size / (guess * guess)) / 3;
  return cast(select(is_nan(better), guess, better), x.dtype()) * sign(x);
}

Value hypot(Value a, Value b) {
  const Value x = abs(wide(a));
  const Value y = abs(wide(b));
  const Value top = maximum(x, y);
  // Scaling by a power of 2 rounds nothing.
  const auto number = [&](double value) { return scalar_like(x, value); };
  const Value scale = select(is_below(top, 0x1p-500), number(0x1p600),
                             select(is_below(top, 0x1p500), number(1), number(0x1p-600)));
  const Value length = sqrt(x * scale * (x * scale) + y * scale * (y * scale)) / scale;
  const Value is_endless = apply(Op::Or, {equal(x, number(infinity)), equal(y, number(infinity))});
  return cast(select(is_endless, number(infinity), length), a.dtype());  // Even beside a NaN.
}

Value erfc(Value x) {
  if (is_half(x.dtype())) return cast(erfc(upcast(x)), x.dtype());
  // From 28 on it is 0 in any type.
  return select(is_below(x, 0.5), -erf(x) + 1, erfc_tail(minimum(x, scalar_like(x, 28))));
}

}  // namespace trivet::ops
