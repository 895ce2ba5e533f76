// Timing the launches within whole runs.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "runtime/exec/executable.h"
#include "runtime/exec/run_log.h"
#include "trivet/profile.hpp"

namespace trivet::runtime {

/// Sums the calls, the work and the time.
ProfileRow sum_of(std::span<const ProfileRow> rows, std::string name);

/// Fills in what follows from a row's work and time, given the profile's total and limits.
void add_rates(ProfileRow& row, const Profile& profile);

/// Calls `run` once to warm up, and then as often as steady medians take.
Profile profile(const Executable& executable, const std::function<void(RunLog&)>& run);

}  // namespace trivet::runtime
