// From CUDA C++ to machine code. NVRTC is opened at the first call, so building needs none of CUDA.
#pragma once

#include "format/cuda_abi.h"
#include "ir/loop/ir.h"
#include "target/gpu.h"

namespace trivet::cuda {

/// Any thread may call this at any time. Throws DeviceError if NVRTC is missing, or does not know
/// the GPU.
KernelCode compile(const loop::Kernel& kernel, const Gpu& gpu);

/// Of the NVRTC that `compile` uses, such as 12090 for 12.9. Throws as that does.
int nvrtc_version(const Gpu& gpu);

}  // namespace trivet::cuda
