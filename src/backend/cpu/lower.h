#pragma once

#include "backend/kernel_builder.h"
#include "target/target.h"

namespace trivet::cpu {

/// Picks the kernel template for a group, and writes its kernel. Its buffers are the group's
/// inputs, then its result.
GroupKernel lower(const PlacedGroup& placed, const Target& target, bool fast_math);

}  // namespace trivet::cpu
