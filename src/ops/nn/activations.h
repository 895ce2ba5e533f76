// Activation functions. Each passes on a NaN, but for the two with a threshold, which give 0.
#pragma once

#include "ir/primitives/builder.h"

namespace trivet::ops {

Value relu(Value x);
/// `slope` scales the negative elements.
Value leaky_relu(Value x, Value slope);
/// Either bound may be null. Where they cross, `high` wins.
Value clip(Value x, Value low, Value high);
/// `alpha * (exp(x) - 1)` for the negative elements.
Value elu(Value x, double alpha);
/// `alpha * (exp(x / alpha) - 1)` for the negative elements.
Value celu(Value x, double alpha);
/// 0 up to `threshold`, and `x` above it.
Value thresholded_relu(Value x, double threshold);
/// 0 within `threshold` of 0. The other elements move toward it by `bias`.
Value shrink(Value x, double threshold, double bias);
Value sigmoid(Value x);
/// `x * sigmoid(alpha * x)`.
Value swish(Value x, double alpha);
/// `slope * x + offset`, clipped to [0, 1].
Value hard_sigmoid(Value x, double slope, double offset);
Value hard_swish(Value x);
Value softplus(Value x);
Value softsign(Value x);
Value mish(Value x);
Value gelu(Value x);
/// GELU's approximation by tanh.
Value gelu_tanh(Value x);
Value softmax(Value x, const Axes& axes);
Value log_softmax(Value x, const Axes& axes);

}  // namespace trivet::ops
