// Timing the launches within whole runs.
#pragma once

#include <chrono>
#include <functional>
#include <span>
#include <string>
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
  void add(const Step& step, double start, double spent);

  std::vector<Tally> tallies;        ///< Per instruction.
  std::vector<ProfileEvent> events;  ///< They name their launches by instruction.
  Clock::time_point origin = Clock::now();
  double time = 0;  ///< Of the whole run, as the engine finds it.
};

/// Sums the calls, the work and the time.
ProfileRow sum_of(std::span<const ProfileRow> rows, std::string name);

/// Fills in what follows from a row's work and time, given the profile's total and limits.
void add_rates(ProfileRow& row, const Profile& profile);

/// Calls `run` once to warm up, and then as often as steady medians take.
Profile profile(const Program& program, Device device, const std::function<void(RunLog&)>& run);

}  // namespace trivet::runtime
