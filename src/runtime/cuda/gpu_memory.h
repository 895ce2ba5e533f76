// The memory that one model has on a GPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>

#include "runtime/cuda/allocation.h"
#include "runtime/cuda/spare_outputs.h"

namespace trivet::runtime {

/// Allocating needs a `CudaDevice::Scope`, and throws std::bad_alloc if the GPU is full. Any thread
/// may call any of these, and the memory may outlive this object.
class GpuMemory : public std::enable_shared_from_this<GpuMemory> {
 public:
  explicit GpuMemory(const CudaDevice& gpu) : gpu_(gpu) {}

  std::shared_ptr<std::byte> allocate(int64_t bytes, Exposure exposure = Exposure::Private);

  /// The driver takes far too long to allocate in every run, so an output's memory is kept for
  /// later ones.
  std::shared_ptr<std::byte> allocate_output(int64_t bytes);

  /// Host memory that the GPU reaches at the same address, and copies at full speed.
  std::shared_ptr<std::byte> allocate_pinned(int64_t bytes) const;

  /// The most that was held at one time since the last call.
  int64_t take_peak();

 private:
  struct Usage {
    std::mutex mutex;
    int64_t held = 0;
    int64_t peak = 0;

    void add(int64_t bytes);
  };

  const CudaDevice& gpu_;
  std::shared_ptr<Usage> usage_ = std::make_shared<Usage>();
  SpareOutputs spares_{gpu_};
};

}  // namespace trivet::runtime
