// Composites that keep some elements, so that the sizes of their results depend on data.
#pragma once

#include "ir/primitives/builder.h"

namespace trivet::ops {

/// The int64 row-major positions of the elements that are not zero, rising.
Value nonzero_positions(Value x);

/// Their coordinates, as [rank, count].
Value nonzero(Value x);

/// The distinct slices along an axis. Each field is a vector of int64.
struct Distinct {
  Value first;    ///< Where each first occurs.
  Value inverse;  ///< For each slice, which of them it is.
  Value counts;
};

/// They are in lexicographic order if `sorted`, else as they first occur. NaNs count as equal.
Distinct find_distinct(Value x, int64_t axis, bool sorted);

}  // namespace trivet::ops
