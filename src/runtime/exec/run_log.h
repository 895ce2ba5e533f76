#pragma once

#include <chrono>
#include <vector>

#include "runtime/exec/interpreter.h"
#include "trivet/profile.hpp"

namespace trivet::runtime {

/// What one run spends on each launch. The run starts as this is made.
struct RunLog {
  using Clock = std::chrono::steady_clock;

  struct Tally {
    int64_t calls = 0;
    int64_t flops = 0;
    int64_t bytes = 0;
    double time = 0;
  };

  explicit RunLog(const Program& program) : tallies(program.instructions.size()) {}

  /// Seconds since the run started.
  double now() const { return std::chrono::duration<double>(Clock::now() - origin).count(); }

  /// Notes a step that began at `start`.
  void add(const Step& step, double start, double spent) {
    Tally& tally = tallies[step.position];
    ++tally.calls;
    tally.flops += step.flops;
    tally.bytes += step.bytes;
    tally.time += spent;
    if (events.size() < Profile::max_events) events.push_back({step.position, start, spent});
  }

  std::vector<Tally> tallies;        ///< Per instruction.
  std::vector<ProfileEvent> events;  ///< They name their launches by instruction.
  Clock::time_point origin = Clock::now();
  double time = 0;  ///< Of the whole run, as the engine finds it.
};

}  // namespace trivet::runtime
