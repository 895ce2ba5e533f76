// Codes of one integer type as another, which a microkernel takes, and the terms that make up for
// their zeros.
#pragma once

#include <functional>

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

/// The zero of codes that have become `type`, as int32.
Value shifted_zero(Value zero, DType type);

/// Of a matrix of int8, as int32 [1, N].
Tensor column_sums(const Tensor& codes);

/// `term` of the parameters of rows and columns: a constant if it can be, or else computed for each
/// element of `like`. That keeps it in the epilogue, and out of a kernel of its own.
Value in_epilogue(Value like, Values parameters, const std::function<Value(const Values&)>& term);

}  // namespace trivet::cpu
