// Common subexpression elimination: merges equal nodes, and small constants of equal value.
//
// Given
//   x = input f32[n]
// it turns
//   a = exp(x)
//   b = exp(x)
//   y = add(a, b)
// into
//   a = exp(x)
//   y = add(a, a)
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

Graph cse(const Graph& graph);

}  // namespace trivet
