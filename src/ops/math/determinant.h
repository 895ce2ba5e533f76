// Determinants.
#pragma once

#include "ir/primitives/builder.h"

namespace trivet::ops {

/// Of the matrices in the last two axes, by Gaussian elimination with partial pivoting.
Value determinant(Value x);

}  // namespace trivet::ops
