// Where a model's time goes, as `Model::profile` finds it. Times are in seconds.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "trivet/model.hpp"

namespace trivet {

/// What no kernel can beat on this machine, as measured on all of the pool's threads. On a GPU
/// nothing is measured, and all of these are 0.
struct MachineLimits {
  int threads = 0;
  double gflops = 0;          ///< Per second: float32 multiply-adds, in the widest registers.
  double tile_gflops = 0;     ///< The same for a microkernel that loads its operands from L1.
  double gbps = 0;            ///< Gigabytes per second, read from memory.
  double integer_gflops = 0;  ///< Exact multiply-adds of 8-bit integers, each counted as two.
};

/// The work that one run does in a kernel, or in one launch of it.
struct ProfileRow {
  std::string kernel;
  std::vector<std::string> sources;  ///< Such as `node "fc2" (Gemm)`.
  int64_t calls = 0;
  int64_t flops = 0;
  int64_t bytes = 0;  ///< Of the values read and written, each counted once per call.
  double time = 0;
  double share = 0;  ///< Of the time in all kernels, from 0 to 1.
  double gflops = 0;
  double gbps = 0;
  bool memory_bound = false;  ///< Whether, at the limits, its bytes outlast its arithmetic.
  double limit_share = 0;     ///< Of the limit that binds. Data in a cache can take it past 1.
  int64_t integer_flops = 0;  ///< Those of `flops` that are held to the integer peak.
};

/// One call of a kernel.
struct ProfileEvent {
  size_t launch = 0;  ///< Its place in `Profile::launches`.
  double start = 0;   ///< From the start of the run.
  double time = 0;
};

struct Profile {
  static constexpr size_t max_events = 100'000;

  std::string target;
  std::string card;                ///< The name of the GPU that ran the model, if one did.
  std::vector<TensorInfo> inputs;  ///< With the sizes that they had.
  MachineLimits limits;
  int64_t runs = 0;  ///< How many were timed. A launch's time is its median over them.
  double time = 0;   ///< Of the median run, with all that lies between its kernels.
  ProfileRow total;
  std::vector<ProfileRow> kernels;  ///< The sums of their launches, heaviest first.
  /// Those that ran, in the program's order. One inside a loop sums its calls.
  std::vector<ProfileRow> launches;
  std::vector<ProfileEvent> events;  ///< The median run's first `max_events` calls.
};

// These are in libtrivet, and not in libtrivet_runtime.

/// A table of the kernels.
std::string to_text(const Profile& profile);

/// Writes the median run as a trace, for ui.perfetto.dev or chrome://tracing.
void save_trace(const Profile& profile, const std::string& path);

/// Writes one self-contained page, with a roofline plot and a sortable table.
void save_html(const Profile& profile, const std::string& path, const std::string& title = {});

}  // namespace trivet
