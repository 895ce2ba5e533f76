// Needs folded constants. In a graph with integer convolutions, it rounds to uint8 where the model
// has int8, and raises the zero by 128. That is what x86 multiplies, and after a ReLU the zero is
// then 0, which leaves nothing to make up for. Whatever needs the signed codes flips their top bit.
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

Graph unsign_codes(const Graph& graph);

}  // namespace trivet
