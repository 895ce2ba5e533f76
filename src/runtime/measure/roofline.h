// Measuring what the machine can do at best.
#pragma once

#include "trivet/profile.hpp"

namespace trivet::runtime {

/// Keeps the pool busy for about half a second.
MachineLimits measure_roofline();

}  // namespace trivet::runtime
