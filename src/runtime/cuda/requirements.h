// Whether a GPU, with the driver that this machine has, can run a model's code.
#pragma once

#include <cstdint>
#include <string>

#include "format/artifact.h"

namespace trivet {

/// What code needs beside the capability that its variant names.
struct GpuNeeds {
  int64_t shared_bytes = 0;  ///< Of the kernel that has the most.
  int nvrtc_version = 0;     ///< Such as 12090, for 12.9; or 0 if the code does not say.
};

GpuNeeds gpu_needs(const cuda::Code& code);

/// A message for the user, or nothing if the GPU will do. Throws DeviceError if there is no driver
/// or no such GPU.
std::string why_gpu_is_unfit(Device device, const Variant& variant, const GpuNeeds& needs);

/// The same as a verdict, which is false in those two cases.
bool gpu_can_run(Device device, const Variant& variant, const GpuNeeds& needs);

}  // namespace trivet
