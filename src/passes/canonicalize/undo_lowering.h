// Takes back what a back end or the schedule has done to a graph, so that the text which `--emit
// graph` prints can be compiled again, for any target. It also removes dead nodes.
//
// Given
//   x = input f32[n,2]
//   w = constant f32[1,1,2,4] {1, 2, 3, 0, 4, 5, 6, 0}
// it turns
//   y = matmul(x, w, columns=[3])
// into
//   a = reshape(w, shape=[1,1,2,4,1])
//   b = transpose(a, order=[2,4,0,1,3])
//   c = reshape(b, shape=[2,1,4])
//   d = slice(c, starts=[0,0,0], steps=[1,1,1], shape=[2,1,3])
//   e = reshape(d, shape=[2,3])
//   y = matmul(x, e)
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

Graph undo_lowering(const Graph& graph);

}  // namespace trivet
