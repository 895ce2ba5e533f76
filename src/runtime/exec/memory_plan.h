// Placing values with known sizes and lifetimes in one arena.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "support/memory.h"

namespace trivet::runtime {

/// Memory that is in use from time `begin` up to, but not including, `end`.
struct Lifetime {
  int64_t bytes = 0;
  int64_t begin = 0;
  int64_t end = 0;
};

struct MemoryPlan {
  std::vector<int64_t> offsets;  ///< One per lifetime.
  int64_t bytes = 0;
};

/// Values that are alive at one time get memory that does not overlap.
MemoryPlan plan_memory(std::span<const Lifetime> lifetimes, int64_t alignment = cache_line);

}  // namespace trivet::runtime
