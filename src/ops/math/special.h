// Functions of floats that have a short identity in the primitives, but one that loses their exact
// values or their tails. Each is within a few units in the last place.
#pragma once

#include "ir/primitives/builder.h"

namespace trivet::ops {

/// Exact for the powers of 2.
Value log2(Value x);
/// Exact for the powers of 10.
Value log10(Value x);
/// The real cube root, exact for cubes.
Value cbrt(Value x);
/// `sqrt(a * a + b * b)`, where the squares may overflow or underflow.
Value hypot(Value a, Value b);
/// `1 - erf(x)`, accurate where that is tiny.
Value erfc(Value x);

}  // namespace trivet::ops
