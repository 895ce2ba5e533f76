// Pools that are given the size of their result. Images are channels-first, as in layers.h. Of n
// results along an axis of m, number i covers from floor(i * m / n) up to ceil((i + 1) * m / n).
#pragma once

#include "ir/primitives/builder.h"

namespace trivet::ops {

Value adaptive_average_pool(Value x, const Dims& space);
Value adaptive_max_pool(Value x, const Dims& space);

}  // namespace trivet::ops
