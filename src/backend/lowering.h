// What the back ends have in common when they choose a kernel template and run it.
#pragma once

#include "backend/kernel_builder.h"

namespace trivet {

struct EmittedKernel {
  std::string name;
  Dim tasks;
};

/// Has `emit` write a group's kernel, unless its result is empty, and verifies it.
GroupKernel write_kernel(const PlacedGroup& placed, bool fast_math,
                         const std::function<EmittedKernel(KernelBuilder&)>& emit);

/// Whether an anchor that is no scan, scatter or sort is a pool, or a convolution that keeps its
/// channels apart.
bool is_window(Value anchor);

}  // namespace trivet
