// The memory that one run has to itself, kept for the next so that warm runs need not allocate.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <vector>

#include "platform/fork_safe_mutex.h"
#include "runtime/exec/engine.h"
#include "runtime/exec/executable.h"
#include "runtime/exec/memory_pool.h"

namespace trivet::runtime {

struct Workspace {
  /// Points the weights' buffer registers at the weights. `executable` must be prepared.
  explicit Workspace(const Executable& executable);

  std::unique_ptr<Engine> engine;
  std::vector<int64_t> symbols;
  std::vector<void*> buffers;  ///< The buffer registers.
  Arena arena{engine->allocator()};
  MemoryPool pool{engine->allocator()};  ///< For the VM's temporaries.
};

/// Holds as many workspaces as there have been runs at one time.
class WorkspacePool {
 public:
  /// Has a workspace for as long as it lives.
  class Lease {
   public:
    Lease(WorkspacePool& pool, const Executable& executable);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    Workspace& workspace() { return held_.front(); }

   private:
    WorkspacePool& pool_;
    std::list<Workspace> held_;  // Moving between lists neither allocates nor throws.
  };

 private:
  ForkSafeMutex mutex_;
  std::list<Workspace> idle_;  ///< The warmest is first.
};

}  // namespace trivet::runtime
