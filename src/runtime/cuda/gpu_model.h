// What a model has on its GPU, for all its runs to share.
#pragma once

#include <memory>
#include <vector>

#include "runtime/cuda/gpu_memory.h"
#include "runtime/cuda/launches.h"
#include "runtime/exec/executable.h"

namespace trivet::runtime {

struct GpuModel final : LoadedModel {
  /// Loads the kernels and uploads the weights.
  explicit GpuModel(const Executable& executable);

  std::unique_ptr<Engine> make_engine() const override;
  std::string device_name() const override { return gpu.name(); }
  int64_t take_peak_memory() const override { return memory->take_peak(); }

  const Executable& executable;
  const CudaDevice& gpu;
  std::shared_ptr<GpuMemory> memory = std::make_shared<GpuMemory>(gpu);
  std::vector<GpuKernel> kernels;
  std::shared_ptr<std::byte> weights;
};

}  // namespace trivet::runtime
