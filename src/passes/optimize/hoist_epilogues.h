// Needs folded constants. Moves elementwise work with constants above the concats and views between
// it and the convolutions or pools that it follows, which can then do it as they store. Nothing
// else may read the values on the way. Rounding to codes is such work, so images are joined as
// bytes.
//
// Given
//   x = input f32[n,8,3]
//   p = pool_max(x, size=[2], strides=[2], dilations=[1], before=[0], after=[0])
//   q = pool_add(x, size=[2], strides=[2], dilations=[1], before=[0], after=[0])
// it turns
//   c = concat(p, q, axis=[2])
//   y = tanh(c)
// into
//   a = tanh(p)
//   b = tanh(q)
//   y = concat(a, b, axis=[2])
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

Graph hoist_epilogues(const Graph& graph);

}  // namespace trivet
