#include "runtime/exec/workspace.h"

namespace trivet::runtime {

Workspace::Workspace(const Executable& executable)
    : engine(executable.loaded().make_engine()), symbols(executable.program().symbol_count) {
  auto* weights = const_cast<std::byte*>(engine->weights());
  for (const Buffer& buffer : executable.program().buffers) {
    buffers.push_back(buffer.kind == Buffer::Kind::Weight ? weights + buffer.offset : nullptr);
  }
}

WorkspacePool::Lease::Lease(WorkspacePool& pool, const Executable& executable) : pool_(pool) {
  if (const std::scoped_lock lock(pool.mutex_); !pool.idle_.empty()) {
    held_.splice(held_.begin(), pool.idle_, pool.idle_.begin());
  }
  if (held_.empty()) held_.emplace_back(executable);
}

WorkspacePool::Lease::~Lease() {
  const std::scoped_lock lock(pool_.mutex_);
  pool_.idle_.splice(pool_.idle_.begin(), held_);
}

}  // namespace trivet::runtime
