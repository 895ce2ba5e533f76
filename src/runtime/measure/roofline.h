// Measuring what the machine can do at best.
#pragma once

#include <functional>

#include "trivet/profile.hpp"

namespace trivet::runtime {

/// Keeps the pool busy for about half a second.
MachineLimits measure_roofline();

/// Each call gives the GB/s that the pool keeps up while it reads so many `bytes` over and over.
std::function<double()> make_bandwidth_probe(int64_t bytes);

}  // namespace trivet::runtime
