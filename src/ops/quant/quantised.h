// Composites on integers that stand for real numbers. See ir/primitives/quantised.h.
#pragma once

#include "ir/primitives/quantised.h"

namespace trivet::ops {

/// The uint8 quantisation whose one range just holds `x` and 0.
Quantised quantise_to_fit(Value x);

// These take 8-bit codes and their zeros, and give the exact int32 sums of their centred products.

/// As `matmul`. The zero of `a` may vary by row, and that of `b` by column.
Value integer_matmul(const Quantised& a, const Quantised& b);
/// As `convolution`. The zero of `x` is a scalar, and that of `weights` may be a vector.
Value integer_convolution(const Quantised& x, const Quantised& weights, const Window& window,
                          int64_t groups);

}  // namespace trivet::ops
