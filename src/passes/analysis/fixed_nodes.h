#pragma once

#include <vector>

#include "ir/graph/graph.h"

namespace trivet {

/// By id, whether each node has a static shape and is made from constants alone, as a weight is
/// before it has been folded.
std::vector<bool> fixed_nodes(const Graph& graph);

}  // namespace trivet
