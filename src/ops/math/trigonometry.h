// The circular and hyperbolic functions that are not primitives. Each is within a few units in the
// last place, near 0 and up to where its result overflows.
#pragma once

#include "ir/primitives/builder.h"

namespace trivet::ops {

Value tan(Value x);
Value asin(Value x);
Value acos(Value x);
/// The angle of the point (x, y), in [-pi, pi].
Value atan2(Value y, Value x);
Value sinh(Value x);
Value cosh(Value x);
Value asinh(Value x);
Value acosh(Value x);
Value atanh(Value x);

}  // namespace trivet::ops
