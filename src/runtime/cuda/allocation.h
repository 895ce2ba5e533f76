// Memory from NVIDIA's driver, which goes back without holding up the GPU's other work.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "runtime/cuda/device.h"

namespace trivet::runtime {

/// The driver aligns all of its allocations so.
inline constexpr int64_t gpu_alignment = 256;

enum class Exposure {
  Private,   ///< Only Trivet's work uses it, and that has ended when the memory is let go of.
  Exported,  ///< The caller gets it, and may let go while any stream still has to read it.
};

/// Needs a `CudaDevice::Scope`. Any stream may use the memory at once. Throws std::bad_alloc.
std::shared_ptr<std::byte> allocate_on(const CudaDevice& gpu, int64_t bytes, Exposure exposure);

}  // namespace trivet::runtime
