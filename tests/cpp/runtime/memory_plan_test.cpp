#include "runtime/exec/memory_plan.h"

#include <gtest/gtest.h>

#include <random>

namespace trivet::runtime {
namespace {

/// As in a network: one value after another, most of them short-lived.
std::vector<Lifetime> random_lifetimes(unsigned seed) {
  std::mt19937 random(seed);
  std::vector<Lifetime> lifetimes;
  for (int64_t time = 0; time < 60; ++time) {
    const int64_t bytes = random() % 8 == 0 ? random() % 100 : 4096 << (random() % 5);
    const int64_t span = 2 + (random() % (random() % 5 == 0 ? 20 : 2));
    lifetimes.push_back({bytes, time, time + span});
  }
  return lifetimes;
}

int64_t peak_alive(const std::vector<Lifetime>& lifetimes) {
  int64_t peak = 0;
  for (const Lifetime& now : lifetimes) {
    int64_t alive = 0;
    for (const Lifetime& life : lifetimes) {
      if (life.begin <= now.begin && now.begin < life.end) alive += life.bytes;
    }
    peak = std::max(peak, alive);
  }
  return peak;
}

TEST(MemoryPlan, ValuesAliveTogetherNeverOverlap) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    const std::vector<Lifetime> lives = random_lifetimes(seed);
    const auto [offsets, bytes] = plan_memory(lives);
    for (size_t i = 0; i < lives.size(); ++i) {
      ASSERT_EQ(offsets[i] % 64, 0);
      ASSERT_LE(offsets[i] + lives[i].bytes, bytes);
      for (size_t j = 0; j < i; ++j) {
        const bool together = lives[i].begin < lives[j].end && lives[j].begin < lives[i].end;
        const bool overlap = std::max(offsets[i], offsets[j]) <
                             std::min(offsets[i] + lives[i].bytes, offsets[j] + lives[j].bytes);
        ASSERT_FALSE(together && overlap) << "seed " << seed << ": " << i << " and " << j;
      }
    }
  }
}

TEST(MemoryPlan, StaysNearThePeakOfWhatIsAlive) {
  int64_t planned = 0;
  int64_t needed = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    const std::vector<Lifetime> lifetimes = random_lifetimes(seed);
    planned += plan_memory(lifetimes).bytes;
    needed += peak_alive(lifetimes);
  }
  EXPECT_LE(planned, needed + (needed / 20));
}

TEST(MemoryPlan, PrefersTheMemoryVacatedLast) {
  const std::vector<Lifetime> lifetimes{{64, 0, 2}, {64, 1, 3}, {64, 4, 5}};
  EXPECT_EQ(plan_memory(lifetimes).offsets, (std::vector<int64_t>{0, 64, 64}));
}

TEST(MemoryPlan, RefusesMoreThanAnyMachineHas) {
  const std::vector<Lifetime> lifetimes(2, {int64_t{1} << 47, 0, 1});
  EXPECT_THROW(plan_memory(lifetimes), std::bad_alloc);
}

}  // namespace
}  // namespace trivet::runtime
