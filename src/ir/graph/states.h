// A graph is pure. Its state is pairs of an input and an output, which `Origin` lists.
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

bool is_state_input(const Graph& graph, const std::string& name);
bool is_state_output(const Graph& graph, const std::string& name);

/// Checks that each state's output fits its input, and works out its first shape. A dim that only
/// states have starts at 0 if it grows, and else as the input's dim that it must equal. Throws
/// InputError.
void settle_states(Graph& graph);

}  // namespace trivet
