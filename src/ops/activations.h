// Activation functions. Each passes on a NaN.
#pragma once

#include "ops/ops.h"

namespace trivet::ops {

Value relu(Value x);
/// `slope` scales the negative elements.
Value leaky_relu(Value x, Value slope);
/// Either bound may be null. Where they cross, `high` wins.
Value clip(Value x, Value low, Value high);
Value sigmoid(Value x);
/// `slope * x + offset`, clipped to [0, 1].
Value hard_sigmoid(Value x, double slope, double offset);
Value hard_swish(Value x);
Value softplus(Value x);
Value gelu(Value x);
/// GELU's approximation by tanh.
Value gelu_tanh(Value x);
Value softmax(Value x, const Axes& axes);
Value log_softmax(Value x, const Axes& axes);

}  // namespace trivet::ops
