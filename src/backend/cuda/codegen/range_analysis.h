// What can be proved about a kernel's indices and addresses, from its statements alone. A Dim's
// extent would not do: it says nothing of the threads that lie past the end of their work.
#pragma once

#include <vector>

#include "ir/expr/range.h"
#include "ir/loop/ir.h"

namespace trivet::cuda {

/// Holds for each lane of a value.
struct Bounds {
  Range range = unbounded;  ///< Of a 64-bit integer. A uint64's is unbounded or not negative.
  int zero_bits = 0;        ///< So many low bits of an integer or an address are 0.

  bool is_bounded() const { return range.min != unbounded.min && range.max != unbounded.max; }
  bool fits_32_bits() const { return range.min >= -INT32_MAX && range.max <= INT32_MAX; }
};

/// By the id of each value.
std::vector<Bounds> analyse_ranges(const loop::Kernel& kernel);

}  // namespace trivet::cuda
