// The executor for programs without branches. It records the launches once per set of symbol
// values, and replays them on one arena.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "platform/fork_safe_mutex.h"
#include "runtime/exec/memory_plan.h"
#include "runtime/exec/run.h"

namespace trivet::runtime {

/// All that a run does, for one set of symbol values.
struct Plan {
  std::vector<int64_t> sizes;  ///< The size registers at the end; the symbols come first.
  std::vector<Step> steps;
  std::vector<int64_t> buffer_bytes;  ///< Per buffer register, what the program allocates for it.
  std::vector<BufferRegister> temporaries;
  MemoryPlan memory;  ///< Of the temporaries. The scratch memory follows them in the arena.
  /// The same for all steps, so that a thread's scratch stays in its own cache.
  int64_t scratch_stride = 0;

  int64_t arena_bytes(int scratch_pieces) const {
    return memory.bytes + (scratch_stride * scratch_pieces);
  }
};

/// The temporaries' offsets are multiples of `alignment`.
Plan make_plan(const Program& program, std::span<const int64_t> symbols,
               int64_t alignment = cache_line);

/// Allocates nothing but the outputs, once the workspace has seen a plan as large.
std::vector<Tensor> replay(const std::shared_ptr<const Plan>& plan, Run& run);

/// The plans of one program that were used most recently.
class PlanCache {
 public:
  static constexpr size_t capacity = 64;

  explicit PlanCache(int64_t alignment = cache_line) : alignment_(alignment) {}

  std::shared_ptr<const Plan> get(const Program& program, std::span<const int64_t> symbols);

 private:
  std::shared_ptr<const Plan> find(std::span<const int64_t> symbols);

  int64_t alignment_;
  ForkSafeMutex mutex_;
  std::vector<std::shared_ptr<const Plan>> plans_;  ///< The most recent is first.
};

}  // namespace trivet::runtime
