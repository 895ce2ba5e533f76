#pragma once

#include "backend/kernel_builder.h"

namespace trivet {

/// An int64 for the element `index` of what `anchor` sorts. The lower of two comes first.
loop::Value sort_key(KernelBuilder& b, Value anchor, const Dims& index);

}  // namespace trivet
