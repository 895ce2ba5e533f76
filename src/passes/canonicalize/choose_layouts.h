// Moves the transposes that follow convolutions and pools down the graph, so that images stay
// channels-last. `simplify` then cancels them against those before the next convolution.
//
// Given
//   x = input f32[n,8,3]
//   p = pool_max(x, size=[2], strides=[2], dilations=[1], before=[0], after=[0])
// it turns
//   t = transpose(p, order=[0,2,1])
//   y = tanh(t)
// into
//   t = transpose(p, order=[0,2,1])
//   u = transpose(t, order=[0,2,1])
//   a = tanh(u)
//   y = transpose(a, order=[0,2,1])
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

Graph choose_layouts(const Graph& graph);

}  // namespace trivet
