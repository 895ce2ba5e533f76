#pragma once

#include "ir/graph/constant.h"

namespace trivet {

/// Whether some finite element of a float32 constant would round to infinity in `half`.
bool overflows(const Constant& constant, DType half);

}  // namespace trivet
