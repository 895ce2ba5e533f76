// How many threads to use. The pool adopts the number the next time that it has work to share.
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <fstream>
#include <string>
#include <thread>

#include "support/error.h"
#include "support/memory.h"
#include "trivet/model.hpp"

namespace trivet {
namespace {

constexpr int64_t max_threads = 1024;

int64_t affinity_limit() {
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof cpus, &cpus) == 0) return CPU_COUNT(&cpus);
  return std::thread::hardware_concurrency();
}

/// The CPUs that one control group's quota pays for, in either version of the interface.
int64_t quota_of(const std::string& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream both("/sys/fs/cgroup" + group + "/cpu.max"); both) {
    both >> quota >> period;
  } else {
    std::ifstream("/sys/fs/cgroup/cpu" + group + "/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu" + group + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? ceil_div(quota, period) : max_threads;
}

/// The tightest quota of the process's control groups and their ancestors.
int64_t quota_limit() {
  int64_t limit = quota_of("");
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {  // As in "3:cpu,cpuacct:/a/b" or "0::/a/b".
    const size_t path = line.find(":/");
    const std::string controllers = line.substr(0, path) + ',';
    const bool limits_cpu = controllers == "0:," || controllers.find("cpu,") != std::string::npos;
    if (path == std::string::npos || !limits_cpu) continue;
    for (std::string group = line.substr(path + 1); group.size() > 1;
         group.resize(group.rfind('/'))) {
      limit = std::min(limit, quota_of(group));
    }
  }
  return limit;
}

int64_t default_thread_count() {
  for (const char* name : {"TRIVET_NUM_THREADS", "OMP_NUM_THREADS"}) {
    const char* value = std::getenv(name);
    const int64_t count = value != nullptr ? std::strtol(value, nullptr, 10) : 0;
    if (count > 0) return count;
  }
  return std::min(affinity_limit(), quota_limit());
}

std::atomic<int>& thread_count() {
  static std::atomic<int> count =
      static_cast<int>(std::clamp<int64_t>(default_thread_count(), 1, max_threads));
  return count;
}

}  // namespace

void set_num_threads(int count) {
  require<InputError>(count >= 1 && count <= max_threads,
                      "the number of threads must be from 1 to {}, not {}", max_threads, count);
  thread_count() = count;
}

int get_num_threads() { return thread_count(); }

}  // namespace trivet
