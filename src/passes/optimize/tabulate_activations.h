// Needs folded constants. In a graph with integer convolutions, costly work that leads from one
// uint8 code to another, as a quantised sigmoid or SiLU does, becomes a table of its 256 results.
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

Graph tabulate_activations(const Graph& graph);

}  // namespace trivet
