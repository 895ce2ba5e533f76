// Composites on integers that stand for real numbers, as `(integer - zero) * scale`.
#pragma once

#include "ir/primitives/builder.h"

namespace trivet::ops {

/// Integers, and the one among them that stands for 0. That broadcasts to them, and null means 0.
struct Quantised {
  Value integers;
  Value zero;
};

/// Rounds `steps`, which are multiples of the scale, to integers of `type`. They saturate.
Value quantise(Value steps, Value zero, DType type);

/// `integers - zero`, in `type`.
Value centred(const Quantised& x, DType type);

/// The uint8 quantisation whose range just holds `x` and 0.
struct FittedQuantisation {
  Quantised result;
  Value scale;
};
FittedQuantisation quantise_to_fit(Value x);

// These take 8-bit integers, and give the exact int32 sums of their centred matmuls.

/// As `matmul`. The zero of `a` may vary by row, and that of `b` by column.
Value integer_matmul(const Quantised& a, const Quantised& b);
/// As `convolution`. The zero of `x` is a scalar, and that of `weights` may be a vector.
Value integer_convolution(const Quantised& x, const Quantised& weights, const Window& window,
                          int64_t groups);

}  // namespace trivet::ops
