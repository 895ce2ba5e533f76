// NumPy's advanced indexing, for reading and for writing. `indices` has an entry for each of the
// first axes: integers, a bool mask over as many axes as it has, or null for the whole axis.
#pragma once

#include "ir/primitives/builder.h"

namespace trivet::ops {

/// `x[indices]`. A negative index counts from the end, and one out of range is an error.
Value subscript(Value x, const Values& indices);

/// `x` after `x[indices] = updates`, or after `x[indices] += updates` for `Op::Add`.
Value assign(Value x, const Values& indices, Value updates, std::optional<Op> op = {});

/// `x`, with `updates` in place of every `step`th element along `axis`, from `start` on.
Value assign_slice(Value x, Value updates, int64_t axis, const Dim& start, int64_t step);

/// The view of `x`'s elements, in row-major order, that has these strides.
Value strided(Value x, const Dims& shape, const Dims& strides, const Dim& offset);

}  // namespace trivet::ops
