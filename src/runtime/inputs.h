// Checking what users give to a model. Every failure is an InputError.
#pragma once

#include <span>
#include <vector>

#include "runtime/program.h"
#include "trivet/model.hpp"

namespace trivet::runtime {

/// Checks `inputs`, and sets the symbols and the inputs' buffer registers. Returns the copies that
/// conversions made, which must outlast the run; without any, it does not allocate.
[[nodiscard]] std::vector<Tensor> bind_inputs(const Program& program,
                                              const std::vector<Tensor>& inputs,
                                              std::span<int64_t> symbols, std::span<void*> buffers);

std::vector<Tensor> order_inputs(const Program& program, const NamedTensors& inputs);

/// The symbols' values, in register order. `dims` must name all of them, and nothing else.
std::vector<int64_t> symbol_values(const Program& program, const SizeValues& dims);

}  // namespace trivet::runtime
