// Composes views, and applies the algebra that changes no bit of any result.
//
// Given
//   x = input f32[n,4]
// it turns
//   a = transpose(x, order=[1,0])
//   b = transpose(a, order=[1,0])
//   c = neg(b)
//   d = neg(c)
//   y = exp(d)
// into
//   y = exp(x)
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

Graph simplify(const Graph& graph);

}  // namespace trivet
