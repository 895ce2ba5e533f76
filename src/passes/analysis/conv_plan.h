#pragma once

#include <functional>

#include "ir/graph/graph.h"

namespace trivet {

/// How a back end would compute a float convolution soonest, were it free to quantise it.
enum class ConvPlan : uint8_t { Floats, Codes, CodesInLimitedPairs };

using PlanConv = std::function<ConvPlan(const Node&)>;

}  // namespace trivet
