// Kernels on a GPU, launched one by one or as a graph. All of this needs a `CudaDevice::Scope`.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "format/cuda_abi.h"
#include "runtime/cuda/device.h"

namespace trivet::runtime {

struct GpuKernel {
  /// Loads the cubin if it is for this GPU, and else has the driver compile the PTX.
  GpuKernel(const CudaDevice& gpu, const cuda::KernelCode& code, const std::string& name);

  std::shared_ptr<cu::OpaqueModule> module;
  cu::Function function = nullptr;
  unsigned threads;
  unsigned shared_bytes;
  bool starts_early;
};

struct GpuLaunch {
  const GpuKernel* kernel = nullptr;
  unsigned blocks = 0;
  std::vector<uint64_t> parameters;

  void enqueue(cu::Stream stream) const;
};

/// Launches that run one after another, and are enqueued by one call of the driver.
class LaunchGraph {
 public:
  LaunchGraph(const CudaDevice& gpu, std::vector<GpuLaunch> launches);

  /// Costs next to nothing if the parameters are those that the launch has already.
  void update(size_t index, const GpuLaunch& launch);

  void enqueue(cu::Stream stream) const;

 private:
  std::vector<GpuLaunch> launches_;
  std::shared_ptr<cu::OpaqueGraph> graph_;  ///< Its nodes name those of the instance.
  std::vector<cu::GraphNode> nodes_;
  std::shared_ptr<cu::OpaqueGraphExec> instance_;
};

}  // namespace trivet::runtime
