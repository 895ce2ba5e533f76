// The contract between generated CUDA code and the runtime. An artifact format freezes all of it.
//
// Every parameter of a kernel is made of eight-byte words:
//
//     extern "C" __global__ void name(LaunchContext context, T* buffer..., long long size...)
//
// A launch's tasks are the blocks of a grid of one dimension. Buffers are aligned to 16 bytes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace trivet::cuda {

/// The `Variant::architecture` of a model for NVIDIA's GPUs. Its one feature is such as "sm_90".
inline constexpr std::string_view architecture = "cuda";

/// A thread whose index check `n` (from 1) fails swaps `site` from 0 to `context.site + n`,
/// atomically, and fills in the rest if it won. Either way it goes on without the stray access.
struct Fault {
  uint64_t site;
  int64_t index;
  int64_t extent;
};

inline constexpr int64_t counter_count = 1 << 16;

/// This bit of `LaunchContext::site` is set in every second launch, which may then take its tasks
/// from the last to the first. It so begins with what the one before has left in the cache.
inline constexpr uint64_t backwards = uint64_t{1} << 63;

struct LaunchContext {
  void* scratch;  ///< The launch's `scratch_bytes`, for all its blocks together.
  /// `counter_count` of them. They are zero when a launch starts, and it must leave them so.
  uint32_t* counters;
  const void* next_weights;  ///< Of the next launch that has any. Only ever prefetched.
  int64_t next_weight_bytes;
  Fault* fault;
  uint64_t site;
};

/// One kernel, in a module of its own.
struct KernelCode {
  uint32_t threads = 0;       ///< Per block, along x.
  uint32_t shared_bytes = 0;  ///< Of dynamic shared memory.
  /// Whether the kernel may start while the one before it still runs (sm_90 and later). Then each
  /// thread executes `griddepcontrol.wait` before it ends, or touches any memory but weights.
  bool starts_early = false;
  std::string cubin;
  std::string ptx;  ///< For GPUs that the cubin is not for. It may be empty.
};

/// An artifact's code section, in the order of `Program::kernels`.
using Code = std::vector<KernelCode>;

}  // namespace trivet::cuda
