// The reference interpreter. It walks each primitive's definition for each element: slow, and
// plainly right. It is the oracle for passes and back ends, and it folds small constants.
#pragma once

#include <functional>
#include <vector>

#include "ir/graph/graph.h"

namespace trivet {

/// The most elements that a tensor may have for the interpreter to compute it while compiling.
inline constexpr int64_t max_folded_elements = 4096;

struct DivisionByZero : InputError {
  using InputError::InputError;
};

/// Calls `body` with 0 to `count` - 1. The driver has one that shares them among threads.
using ForEach = void (*)(int64_t count, const std::function<void(int64_t)>& body);
void in_turn(int64_t count, const std::function<void(int64_t)>& body);

/// One node's result. `sizes` gives each symbol its value.
Tensor interpret(const Node& node, const std::vector<Tensor>& operands, const Bindings& sizes = {},
                 ForEach for_each = in_turn);

/// Sees each value of a graph as it is computed, apart from those inside regions.
using Observer = std::function<void(const Node&, const Tensor&)>;

/// Inputs and outputs are in the graph's order. Throws InputError as a compiled model would.
std::vector<Tensor> interpret(const Graph& graph, const std::vector<Tensor>& inputs,
                              const Observer& observe = {}, ForEach for_each = in_turn);

/// Whether `interpret` can compute `node` quickly and with no sizes, given its operands.
bool is_small_and_static(const Node& node);

}  // namespace trivet
