// What an NVIDIA GPU is like, as far as the compiler cares.
#pragma once

#include <cstdint>

#include "target/target.h"

namespace trivet {

struct Gpu : Target {
  int capability = 0;        ///< 90 for sm_90.
  int multiprocessors = 0;   ///< A grid of fewer blocks leaves some of the GPU idle.
  int64_t shared_bytes = 0;  ///< The most that one block can have.
};

inline constexpr int oldest_gpu = 75;

/// The usual GPU of a capability, which is at least `oldest_gpu`. Its name is such as "cuda:sm_90".
Gpu usual_gpu(int capability);

}  // namespace trivet
