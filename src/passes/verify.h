// What is legal after each of the two phases that know no target. Both throw InternalError.
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

/// No node is dead, and none `is_lowered`.
void verify_canonical(const Graph& graph);

/// The same, and from level 1 on, no GEMM reads its weights through a view that could have been
/// folded. A back end would take those for activations, and pack them in every run.
void verify_optimized(const Graph& graph, int level);

}  // namespace trivet
