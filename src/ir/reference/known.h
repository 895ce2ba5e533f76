// For the composites that look at a constant before they decide whether to rely on it.
#pragma once

#include <optional>

#include "ir/graph/graph.h"

namespace trivet::ops {

/// As `known_scalar`, but the constant stays one that the user may replace.
std::optional<Scalar> present_scalar(Value x);

}  // namespace trivet::ops
