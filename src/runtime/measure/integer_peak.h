// A loop that does nothing but this CPU's fastest exact multiply-adds of 8-bit integers.
#pragma once

#include <cstdint>

namespace trivet::runtime {

/// Runs so many `steps` of it, and returns the operations done. A multiply-add counts as two.
double run_integer_peak(int64_t steps);

}  // namespace trivet::runtime
