// Made-up inputs, for running and timing a model without data.
#pragma once

#include <span>
#include <vector>

#include "format/program.h"

namespace trivet::runtime {

/// The same on every call. Indices are random within their table. Masks, other integers and
/// booleans are ones, and other floats are uniform in [-1, 1).
std::vector<Tensor> sample_inputs(const Program& program, std::span<const int64_t> symbols);

}  // namespace trivet::runtime
