#pragma once

#include "backend/kernel_builder.h"

namespace trivet {

/// The first of the domain's axes that a map's vectors can run along, as if they were one.
int64_t first_inner_axis(const KernelBuilder& b);

}  // namespace trivet
