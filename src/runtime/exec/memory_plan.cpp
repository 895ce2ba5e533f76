// Large values are placed first, and small ones fill the gaps between them: that keeps the arena
// near the peak of what is alive. Where it can, a value moves into the memory that was vacated
// last, which is the likeliest to be in cache. Otherwise it takes the lowest gap.
#include "runtime/exec/memory_plan.h"

#include <algorithm>
#include <new>
#include <numeric>

#include "runtime/exec/interpreter.h"

namespace trivet::runtime {
namespace {

struct Placed {
  Lifetime life;
  int64_t offset = 0;

  int64_t top() const { return offset + life.bytes; }
};

/// `placed` is sorted by offset, and nothing in it is smaller than `life`.
int64_t choose_offset(const Lifetime& life, const std::vector<Placed>& placed) {
  const Placed* last_vacated = nullptr;
  std::vector<const Placed*> neighbours;
  for (const Placed& other : placed) {
    if (other.life.end <= life.begin) {
      if (last_vacated == nullptr || other.life.end > last_vacated->life.end) last_vacated = &other;
    } else if (other.life.begin < life.end) {
      neighbours.push_back(&other);
    }
  }
  const auto first_gap_from = [&](int64_t offset) {
    for (const Placed* neighbour : neighbours) {
      if (offset + life.bytes <= neighbour->offset) break;
      offset = std::max(offset, neighbour->top());
    }
    return offset;
  };
  if (last_vacated != nullptr) {
    const int64_t warm = first_gap_from(last_vacated->offset);
    if (warm + life.bytes <= last_vacated->top()) return warm;
  }
  return first_gap_from(0);
}

}  // namespace

MemoryPlan plan_memory(std::span<const Lifetime> lifetimes, int64_t alignment) {
  std::vector<size_t> order(lifetimes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(
      order, {}, [&](size_t i) { return std::tuple(-lifetimes[i].bytes, lifetimes[i].begin, i); });

  MemoryPlan plan{std::vector<int64_t>(lifetimes.size())};
  std::vector<Placed> placed;
  for (const size_t i : order) {
    Placed value{lifetimes[i]};
    value.life.bytes = round_up(value.life.bytes, alignment);
    value.offset = choose_offset(value.life, placed);
    if (value.top() > max_allocation) throw std::bad_alloc();
    placed.insert(std::ranges::upper_bound(placed, value.offset, {}, &Placed::offset), value);
    plan.offsets[i] = value.offset;
    plan.bytes = std::max(plan.bytes, value.top());
  }
  return plan;
}

}  // namespace trivet::runtime
