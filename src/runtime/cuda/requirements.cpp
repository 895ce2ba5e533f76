#include "runtime/cuda/requirements.h"

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "runtime/cuda/device.h"
#include "support/error.h"

namespace trivet {
namespace {

namespace cu = runtime::cu;

/// 90, for code that needs "sm_90".
int least_capability(const Variant& variant) {
  require(variant.features.size() == 1 && variant.features[0].starts_with("sm_"),
          "the artifact is damaged: it does not say which GPUs it is for");
  return static_cast<int>(std::strtol(variant.features[0].c_str() + 3, nullptr, 10));
}

/// NVRTC heads its PTX with a comment that says so.
int nvrtc_version(const std::string& ptx) {
  constexpr std::string_view label = "Cuda compilation tools, release ";
  const size_t start = ptx.find(label);
  if (start == std::string::npos) return 0;
  int16_t major = 0;
  int16_t minor = 0;
  char point = 0;
  std::istringstream(ptx.substr(start + label.size(), 8)) >> major >> point >> minor;
  return (1000 * major) + (10 * minor);
}

}  // namespace

GpuNeeds gpu_needs(const cuda::Code& code) {
  GpuNeeds needs;
  for (const cuda::KernelCode& kernel : code) {
    needs.shared_bytes = std::max<int64_t>(needs.shared_bytes, kernel.shared_bytes);
    needs.nvrtc_version = std::max(needs.nvrtc_version, nvrtc_version(kernel.ptx));
  }
  return needs;
}

std::string why_gpu_is_unfit(Device device, const Variant& variant, const GpuNeeds& needs) {
  const runtime::GpuTraits gpu = runtime::gpu_traits(device);
  const int capability = least_capability(variant);
  if (gpu.capability < capability) {
    return fmt::format("the model was compiled for {}, and the {} is too old for that: it is sm_{}",
                       quote(variant.target), gpu.name, gpu.capability);
  }
  if (gpu.shared_bytes < needs.shared_bytes) {
    return fmt::format(
        "the model was compiled for {} and needs {} bytes of shared memory, which the {} lacks: "
        "compile it for this GPU",
        quote(variant.target), needs.shared_bytes, gpu.name);
  }
  // Any driver of NVRTC's major version takes its cubins, but only one as new takes its PTX.
  if (cu::driver_version() / 1000 < needs.nvrtc_version / 1000) {
    return fmt::format(
        "the model's code is from NVRTC {}, and NVIDIA's driver is for CUDA {}: update the driver, "
        "or install \"trivet[cuda]\" with pip and compile the model again",
        cu::version_text(needs.nvrtc_version), cu::version_text(cu::driver_version()));
  }
  if (gpu.capability / 10 != capability / 10 && cu::driver_version() < needs.nvrtc_version) {
    return fmt::format(
        "the model was compiled for {}, so the {} needs its PTX. That is from NVRTC {}, and "
        "NVIDIA's driver is for CUDA {}: update the driver, or compile the model for this GPU",
        quote(variant.target), gpu.name, cu::version_text(needs.nvrtc_version),
        cu::version_text(cu::driver_version()));
  }
  return {};
}

bool gpu_can_run(Device device, const Variant& variant, const GpuNeeds& needs) try {
  return why_gpu_is_unfit(device, variant, needs).empty();
} catch (const DeviceError&) {
  return false;
}

}  // namespace trivet
