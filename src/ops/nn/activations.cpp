#include "ops/nn/activations.h"

#include <cmath>
#include <numbers>

#include "ops/math/math.h"

namespace trivet::ops {

Value relu(Value x) { return maximum(x, scalar_like(x, 0)); }

Value leaky_relu(Value x, Value slope) {
  const Value negative = less(x, scalar_like(x, 0));
  return select(negative, x * slope, x);
}

Value clip(Value x, Value low, Value high) {
  if (low) x = maximum(x, low);
  return high ? minimum(x, high) : x;
}

Value elu(Value x, double alpha) { return select(less(x, scalar_like(x, 0)), expm1(x) * alpha, x); }

Value celu(Value x, double alpha) {
  return select(less(x, scalar_like(x, 0)), expm1(x / alpha) * alpha, x);
}

Value thresholded_relu(Value x, double threshold) {
  return select(less(scalar_like(x, threshold), x), x, scalar_like(x, 0));
}

Value shrink(Value x, double threshold, double bias) {
  const Value real = is_float(x.dtype()) ? x : cast(x, DType::F64);
  // A large integer would not survive a trip through a float, so it takes one only if it must.
  const Value start = bias == std::trunc(bias) ? x : real;
  const auto moved = [&](double by) { return cast(by < 0 ? start - -by : start + by, x.dtype()); };
  const Value upper =
      select(less(scalar_like(real, threshold), real), moved(-bias), scalar_like(x, 0));
  return select(less(real, scalar_like(real, -threshold)), moved(bias), upper);
}

Value sigmoid(Value x) { return reciprocal(exp(-x) + 1); }

Value swish(Value x, double alpha) { return x * sigmoid(x * alpha); }

Value hard_sigmoid(Value x, double slope, double offset) {
  const Value positive = relu(x * slope + offset);
  return minimum(positive, scalar_like(x, 1));
}

Value hard_swish(Value x) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); }

Value softplus(Value x) {
  const Value excess = log1p(exp(-abs(x)));  // This exp cannot overflow.
  return relu(x) + excess;
}

Value softsign(Value x) { return x / (abs(x) + 1); }

Value mish(Value x) { return x * tanh(softplus(x)); }

Value gelu(Value x) {
  const Value gate = erf(x * (1 / std::numbers::sqrt2)) + 1;
  return x * 0.5 * gate;
}

Value gelu_tanh(Value x) {
  const Value gate = tanh((x * x * x * 0.044715 + x) * std::sqrt(2 / std::numbers::pi)) + 1;
  return x * 0.5 * gate;
}

Value softmax(Value x, const Axes& axes) {
  const Value e = exp(x - reduce(Op::Max, x, axes));
  return e * reciprocal(sum(e, axes));
}

Value log_softmax(Value x, const Axes& axes) {
  const Value shifted = x - reduce(Op::Max, x, axes);
  // The maximum's term is 1, which would swamp the others in their sum. It is counted apart.
  const Value zero = scalar_like(x, 0);
  const Value is_top = equal(shifted, zero);
  const Value ties = sum(cast(is_top, x.dtype()), axes) - 1;
  return shifted - log1p(sum(select(is_top, zero, exp(shifted)), axes) + ties);
}

}  // namespace trivet::ops
