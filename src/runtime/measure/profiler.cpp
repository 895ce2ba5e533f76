#include "runtime/measure/profiler.h"

#include <algorithm>
#include <map>
#include <set>

#include "format/kernel_abi.h"
#include "runtime/measure/roofline.h"

namespace trivet::runtime {
namespace {

// The count of runs is odd, so that the median is a run.
constexpr size_t least_runs = 3;
constexpr size_t most_runs = 51;
constexpr double enough_seconds = 1;

std::vector<RunLog> time_runs(const Program& program, const std::function<void(RunLog&)>& run) {
  const auto time_run = [&] {
    RunLog log(program);
    run(log);
    return log;
  };
  time_run();
  std::vector<RunLog> logs;
  double spent = 0;
  while (logs.size() < least_runs || logs.size() % 2 == 0 ||
         (spent < enough_seconds && logs.size() < most_runs)) {
    spent += logs.emplace_back(time_run()).time;
  }
  return logs;
}

template <class Key>
const RunLog& median_by(const std::vector<RunLog>& logs, const Key& key) {
  std::vector<const RunLog*> order;
  for (const RunLog& log : logs) order.push_back(&log);
  std::ranges::sort(order, {}, [&](const RunLog* log) { return key(*log); });
  return *order[order.size() / 2];
}

/// Every run makes the same calls, since it has the same inputs.
void add_launches(Profile& profile, const Program& program, const std::vector<RunLog>& logs) {
  std::vector<size_t> launch_at(program.instructions.size());
  for (size_t position = 0; position < launch_at.size(); ++position) {
    if (logs[0].tallies[position].calls == 0) continue;
    const auto time = [&](const RunLog& log) { return log.tallies[position].time; };
    const RunLog::Tally& tally = median_by(logs, time).tallies[position];
    const auto& launch = std::get<Launch>(program.instructions[position]);
    launch_at[position] = profile.launches.size();
    const std::string& kernel = program.kernels[launch.kernel];
    profile.launches.push_back(
        {kernel, launch.sources, tally.calls, tally.flops, tally.bytes, tally.time});
    if (kernel.starts_with(integer_gemm_name)) profile.launches.back().integer_flops = tally.flops;
  }
  const RunLog& median = median_by(logs, [](const RunLog& log) { return log.time; });
  profile.time = median.time;
  profile.events = median.events;
  for (ProfileEvent& event : profile.events) event.launch = launch_at[event.launch];
}

std::vector<ProfileRow> sum_by_kernel(const std::vector<ProfileRow>& launches) {
  std::map<std::string, std::vector<ProfileRow>> by_kernel;
  for (const ProfileRow& launch : launches) by_kernel[launch.kernel].push_back(launch);
  std::vector<ProfileRow> sums;
  for (const auto& [kernel, parts] : by_kernel) {
    ProfileRow& sum = sums.emplace_back(sum_of(parts, kernel));
    std::set<std::string_view> seen;
    for (const ProfileRow& part : parts) {
      for (const std::string& source : part.sources) {
        if (seen.insert(source).second) sum.sources.push_back(source);
      }
    }
  }
  std::ranges::sort(sums, std::greater(), &ProfileRow::time);
  return sums;
}

}  // namespace

ProfileRow sum_of(std::span<const ProfileRow> rows, std::string name) {
  ProfileRow sum{std::move(name)};
  for (const ProfileRow& row : rows) {
    sum.calls += row.calls;
    sum.flops += row.flops;
    sum.integer_flops += row.integer_flops;
    sum.bytes += row.bytes;
    sum.time += row.time;
  }
  return sum;
}

void add_rates(ProfileRow& row, const Profile& profile) {
  if (row.time == 0) return;
  row.share = row.time / profile.total.time;
  row.gflops = static_cast<double>(row.flops) / row.time / 1e9;
  row.gbps = static_cast<double>(row.bytes) / row.time / 1e9;
  if (profile.limits.gflops == 0) return;
  const double integer_rate = static_cast<double>(row.integer_flops) / row.time / 1e9;
  const double of_peak = (row.gflops - integer_rate) / profile.limits.gflops +
                         integer_rate / profile.limits.integer_gflops;
  const double of_memory = row.gbps / profile.limits.gbps;
  row.memory_bound = of_memory > of_peak;
  row.limit_share = std::max(of_peak, of_memory);
}

Profile profile(const Executable& executable, const std::function<void(RunLog&)>& run) {
  const Program& program = executable.program();
  const std::vector<RunLog> logs = time_runs(program, run);
  Profile found{.runs = std::ssize(logs)};
  if (executable.device().is_host()) {
    found.limits = measure_roofline();
  } else {
    found.card = executable.loaded().device_name();
  }
  add_launches(found, program, logs);
  found.kernels = sum_by_kernel(found.launches);
  found.total = sum_of(found.kernels, "all");
  add_rates(found.total, found);
  for (ProfileRow& row : found.kernels) add_rates(row, found);
  for (ProfileRow& row : found.launches) add_rates(row, found);
  return found;
}

}  // namespace trivet::runtime
