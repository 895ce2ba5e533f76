// Codes of one integer type as another, which a microkernel takes.
#pragma once

#include "ir/primitives/builder.h"

namespace trivet::cpu {

/// What is added to each 8-bit code so that `to` can hold it.
int64_t code_shift(DType from, DType to);

/// The codes, with that shift.
Value recoded(Value codes, DType to);

/// A constant matrix of bytes, plus `shift`, and with rows of 0 up to `depth`.
Constant recoded(const Constant& codes, DType to, int64_t shift, int64_t depth);

/// `x`, with `fill` up to `length` along `axis`, which counts from the end.
Value padded(Value x, int64_t axis, const Dim& length, double fill = 0);

}  // namespace trivet::cpu
