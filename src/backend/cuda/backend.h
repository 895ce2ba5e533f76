#pragma once

#include <memory>

#include "backend/backend.h"
#include "target/gpu.h"

namespace trivet::cuda {

std::unique_ptr<Backend> make_backend(Gpu target);

/// "cuda", for the GPU that `device` names, or such as "cuda:sm_90". Throws InputError for any
/// other name, and DeviceError if that GPU is missing.
Gpu resolve_target(const std::string& name, const std::string& device);

}  // namespace trivet::cuda
