// What the copies of a Model share, and how one run of it goes.
#pragma once

#include "runtime/exec/graph_executor.h"
#include "runtime/mapped_artifact.h"
#include "runtime/random_keys.h"

namespace trivet {

struct Model::Core {
  Core(SharedBytes artifact, const LoadOptions& options,
       std::shared_ptr<const runtime::MappedArtifact> file = nullptr,
       const std::string& entry = {});

  /// Another artifact, on the same executor and device.
  std::shared_ptr<const Core> reopened(SharedBytes artifact) const {
    return std::make_shared<const Core>(std::move(artifact), options);
  }

  /// For callers that keep the artifact's bytes, or pass them on.
  const runtime::Executable& detached() const {
    if (file) file->detach();
    return executable;
  }

  /// Gives what `use` makes of the prepared executable.
  auto when_prepared(const auto& use) const {
    const auto call = [&] {
      executable.prepare();
      return use();
    };
    // A GPU gets the weights once, so a second call could not mend them.
    if (!executable.device().is_host()) detached();
    return file ? file->reading(call) : call();
  }

  /// Calls `use` with a run that has a workspace to itself.
  auto with_run(const RunOptions& how, runtime::State* state, const auto& use) const {
    return when_prepared([&] {
      runtime::WorkspacePool::Lease lease(workspaces, executable);
      runtime::Run run{executable, lease.workspace(), how, state};
      return use(run);
    });
  }

  /// Leaves the run's state for the caller to commit.
  std::vector<Tensor> perform(RandomKeys& keys, runtime::Run& run,
                              const std::vector<Tensor>& given) const;

  std::shared_ptr<const runtime::MappedArtifact> file;  ///< Null if the artifact is in memory.
  runtime::Executable executable;
  LoadOptions options;  ///< With the device that was picked.
  const Program& program = executable.program();
  std::string needs_vm = why_vm_is_needed(program);
  bool uses_vm;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<TensorInfo> states;
  int64_t alignment = runtime::runtime_for(executable.device()).alignment;
  mutable runtime::PlanCache plans{alignment};
  mutable runtime::WorkspacePool workspaces;
};

}  // namespace trivet
