// Checking what users give to a model. Every failure is an InputError.
#pragma once

#include <vector>

#include "runtime/exec/run.h"
#include "trivet/model.hpp"

namespace trivet::runtime {

inline constexpr int64_t unset_symbol = -1;

/// Throws InputError unless a caller has given as many inputs as it must.
void check_input_count(const Program& program, size_t count);

/// Checks `inputs`, and sets the workspace's symbols and the buffer registers of inputs and
/// states. Returns the
/// copies that conversions made, which lie on the host and must outlast the run; without any, it
/// does not allocate.
[[nodiscard]] std::vector<Tensor> bind_inputs(Run& run, const std::vector<Tensor>& inputs);

/// Makes up those that a text model can do without.
std::vector<Tensor> order_inputs(const Program& program, const NamedTensors& inputs);

/// The symbols' values, in register order. `dims` must name all the inputs', and no other.
std::vector<int64_t> symbol_values(const Program& program, const SizeValues& dims);

}  // namespace trivet::runtime
