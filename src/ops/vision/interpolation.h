// What resizing and sampling share: how an element between others is made from them.
#pragma once

#include "ir/primitives/builder.h"

namespace trivet::ops {

enum class Interpolation : uint8_t { Nearest, Linear, Cubic };

/// An interpolation's filter.
struct Filter {
  Interpolation kind = Interpolation::Nearest;
  double cubic_slope = -0.75;  ///< At a distance of 1.

  /// The distance from which on the weight is 0. Not for `Nearest`, like `weight`.
  int64_t radius() const { return kind == Interpolation::Cubic ? 2 : 1; }
  Value weight(Value distance) const;
};

/// Whether `position` is within [0, size - 1].
Value is_within(Value position, const Dim& size);

/// A whole-numbered float as an index, moved to the nearer end if it lies outside `size`.
Value clamped_index(Value position, const Dim& size);

/// `x * weight`, but 0 where the weight is, even for an infinite `x`.
Value weighted(Value x, Value weight);

/// `x` as floats that are precise enough to interpolate it.
Value to_real(Value x);
/// Undoes `to_real`. Integers are rounded, and saturate.
Value from_real(Value x, DType type);

}  // namespace trivet::ops
