// The timer.
#pragma once

#include <functional>

#include "trivet/model.hpp"

namespace trivet::runtime {

/// Times `run` by the wall clock, or else by how far it advances `own_clock`, in seconds.
BenchmarkResult benchmark(const std::function<void()>& run, const BenchmarkOptions& options,
                          const double* own_clock = nullptr);

}  // namespace trivet::runtime
