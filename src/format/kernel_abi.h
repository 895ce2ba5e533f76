// The contract between generated code and the runtime. An artifact format freezes all of it.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace trivet {

/// What a kernel leaves behind when it meets an index that is out of range.
struct IndexFault {
  /// An extent that no axis has. It stands for an integer divisor of 0.
  static constexpr int64_t zero_divisor = -1;
  /// An index by which a model refuses its inputs for a reason that the check itself names.
  static constexpr int64_t refusal = INT64_MAX;

  int64_t index;
  int64_t extent;
};

/// A launch is cut into independent tasks. One call runs a range of them, and gives the same bits
/// however the launch was cut into ranges. Every field is eight bytes.
struct KernelArgs {
  void* const* buffers;
  const int64_t* sizes;
  int64_t first_task;
  int64_t task_count;
  void* scratch;             ///< This thread's own, aligned to a cache line.
  const void* next_weights;  ///< Only ever prefetched, so it may be null.
  IndexFault* fault;
  /// The last task that this thread ran in this launch. Scratch memory is as that call left it.
  int64_t previous_task = -1;
};

/// Returns 0, or the number (from 1) of the index check that failed.
using KernelFunction = int32_t (*)(const KernelArgs*);

/// How the names of those kernels begin whose multiply-adds are of integers.
inline constexpr std::string_view integer_gemm_name = "integer_gemm";

/// All that generated code may take from libc and libm.
inline constexpr auto kernel_imports =
    std::to_array<std::string_view>({"memcpy", "memmove", "memset", "atan", "cos", "erf", "exp",
                                     "fmod", "fmodf", "log", "pow", "powf", "sin", "tanh"});

}  // namespace trivet
