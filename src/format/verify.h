// The check that every program passes before an executor sees it.
#pragma once

#include <cstdint>

#include "format/program.h"

namespace trivet {

/// Throws ModelError unless the executors can trust `program`: every register exists, the inputs
/// set every symbol, every buffer is alive where it is used and allocated once at most, and every
/// weight lies inside the first `weight_bytes`.
void verify(const Program& program, int64_t weight_bytes);

}  // namespace trivet
