// One run of a model: what both executors need in order to launch kernels and hand back outputs.
#pragma once

#include <memory>
#include <span>

#include "runtime/executable.h"
#include "runtime/interpreter.h"
#include "runtime/thread_pool.h"
#include "runtime/workspace.h"

namespace trivet::runtime {

/// The threads' scratch memory: a piece each, side by side.
struct Scratch {
  /// From one piece to the next, for pieces of `bytes`.
  static int64_t stride_for(int64_t bytes) { return round_up(bytes, cache_line); }

  std::byte* memory = nullptr;
  int64_t stride = 0;
};

struct RunLog;

struct Run {
  const Executable& executable;  ///< Prepared.
  Workspace& workspace;          ///< With the symbols and the inputs' buffers set.
  const RunOptions& options;
  Team team;
  int64_t flops = 0;      ///< Of the VM's launches so far.
  RunLog* log = nullptr;  ///< Set while profiling.
};

/// Polls, then runs the step's kernel on the workspace's buffers. Throws InputError for an index
/// that is out of range.
void launch(Run& run, const Step& step, Scratch scratch);

/// The tensor for an output, over the `bytes` of `memory` that the program allocated for it.
Tensor wrap_output(const Port& port, std::span<const int64_t> sizes,
                   std::shared_ptr<std::byte> memory, int64_t bytes);

}  // namespace trivet::runtime
