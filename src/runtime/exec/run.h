// One run of a model: what both executors need in order to launch kernels and hand back outputs.
#pragma once

#include <memory>
#include <span>

#include "format/kernel_abi.h"
#include "platform/thread_pool.h"
#include "runtime/exec/executable.h"
#include "runtime/exec/interpreter.h"
#include "runtime/exec/state.h"
#include "runtime/exec/workspace.h"
#include "trivet/model.hpp"

namespace trivet::runtime {

struct RunLog;

struct Run {
  const Executable& executable;  ///< Prepared.
  Workspace& workspace;
  const RunOptions& options;
  State* state = nullptr;  ///< Of a model that has any.
  /// Memory on the host for the only output. A run that has used it returns no tensors.
  std::span<std::byte> destination;
  Team team;
  int64_t flops = 0;              ///< Of the VM's launches so far.
  RunLog* log = nullptr;          ///< Set while profiling.
  double* gpu_seconds = nullptr;  ///< If set, the run adds the time that it takes on a GPU.

  Engine& engine() const { return *workspace.engine; }
  int scratch_pieces() const { return executable.scratch_pieces(team.size()); }

  void poll() const {
    if (options.poll) options.poll();
  }

  /// The tensor for an output, over the `bytes` of `memory` that the program allocated for it.
  Tensor wrap_output(const Port& port, std::span<const int64_t> sizes,
                     std::shared_ptr<std::byte> memory, int64_t bytes) const;
};

/// Reports that the index check of this number, from 1, has failed.
[[noreturn]] void fail_index(const Launch& launch, int64_t check, IndexFault fault);

}  // namespace trivet::runtime
