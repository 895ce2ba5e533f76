// From the loop IR to CUDA C++.
#pragma once

#include <string>
#include <string_view>

#include "ir/loop/ir.h"

namespace trivet::cuda {

/// The types and functions that all kernels use.
std::string_view prelude();

/// One kernel, which compiles after the prelude, and is called as format/cuda_abi.h says.
std::string source_of(const loop::Kernel& kernel);

}  // namespace trivet::cuda
