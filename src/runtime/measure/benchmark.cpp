#include "runtime/measure/benchmark.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>
#include <string>

#include "platform/process.h"
#include "support/error.h"

namespace trivet::runtime {
namespace {

void check(const BenchmarkOptions& options) {
  require<InputError>(options.number >= 1, "number must be at least 1, not {}", options.number);
  require<InputError>(options.repeat >= 1, "repeat must be at least 1, not {}", options.repeat);
  require<InputError>(options.warmup >= 0, "warmup must be at least 0, not {}", options.warmup);
  require<InputError>(std::isfinite(options.min_repeat_ms) && options.min_repeat_ms >= 0,
                      "min_repeat_ms must be finite and at least 0, not {}", options.min_repeat_ms);
}

/// One repeat, in seconds per run. The clock is read between ever longer batches of runs, so it
/// adds nothing even to the smallest model.
double time_repeat(const std::function<void()>& run, const BenchmarkOptions& options,
                   const double* own_clock) {
  const double own_start = own_clock != nullptr ? *own_clock : 0;
  const double enough = options.min_repeat_ms / 1000;
  const auto start = std::chrono::steady_clock::now();
  int64_t runs = 0;
  for (int64_t goal = options.number;;) {
    for (; runs < goal; ++runs) run();
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    if (elapsed.count() >= enough) {
      const double spent = own_clock != nullptr ? *own_clock - own_start : elapsed.count();
      return spent / static_cast<double>(runs);
    }
    const double growth = std::min(enough / elapsed.count(), 4.0);
    goal = static_cast<int64_t>(static_cast<double>(runs) * growth) + 1;
  }
}

BenchmarkResult summarise(const std::vector<double>& times) {
  std::vector<double> sorted = times;
  std::ranges::sort(sorted);
  const auto count = static_cast<double>(times.size());
  const double mean = std::accumulate(times.begin(), times.end(), 0.0) / count;
  double squares = 0;
  for (const double time : times) squares += (time - mean) * (time - mean);
  return {.results = times,
          .mean = mean,
          .median = std::midpoint(sorted[(sorted.size() - 1) / 2], sorted[sorted.size() / 2]),
          .min = sorted.front(),
          .std = std::sqrt(squares / count)};
}

}  // namespace

BenchmarkResult benchmark(const std::function<void()>& run, const BenchmarkOptions& options,
                          const double* own_clock) {
  check(options);
  reset_peak_memory();
  for (int i = 0; i < options.warmup; ++i) run();
  std::vector<double> times(options.repeat);
  for (double& time : times) time = time_repeat(run, options, own_clock);
  BenchmarkResult result = summarise(times);
  result.peak_memory = peak_memory();
  return result;
}

}  // namespace trivet::runtime
