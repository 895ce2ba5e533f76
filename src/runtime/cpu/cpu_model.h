// What a model has on the CPU, for all its runs to share.
#pragma once

#include <optional>
#include <vector>

#include "format/kernel_abi.h"
#include "platform/shared_library.h"
#include "runtime/exec/executable.h"

namespace trivet::runtime {

struct CpuModel final : LoadedModel {
  /// Loads the code. The weights are read where they lie.
  explicit CpuModel(const Executable& executable);

  std::unique_ptr<Engine> make_engine() const override;

  const std::byte* weights;
  std::optional<SharedLibrary> code;
  std::vector<KernelFunction> kernels;
};

}  // namespace trivet::runtime
