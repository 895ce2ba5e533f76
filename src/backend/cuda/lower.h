#pragma once

#include "backend/kernel_builder.h"
#include "target/target.h"

namespace trivet::cuda {

/// Writes a group's kernel, which is named after its kernel template.
GroupKernel lower(const PlacedGroup& placed, const Gpu& gpu, bool fast_math);

}  // namespace trivet::cuda
