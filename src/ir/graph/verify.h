#pragma once

#include "ir/graph/graph.h"

namespace trivet {

/// Throws InternalError unless every operand comes before its user, and every node has the type
/// that its primitive gives it.
void verify(const Graph& graph);

}  // namespace trivet
