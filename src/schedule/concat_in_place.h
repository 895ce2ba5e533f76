// Marks the concats that no kernel need compute, since their parts can be stored as slices of one
// buffer. That pays where anchors make at least a quarter of it. A part is copied if it is an input
// or an output, already lies in another concat, is read across the ends of its rows, or is made
// before control flow that the concat follows. No other pass may follow.
//
// Given
//   x = input f32[n,8,3]
//   p = pool_max(x, size=[3], strides=[1], dilations=[1], before=[1], after=[1])
// it turns
//   y = concat(x, p, axis=[2])
// into
//   copy = reshape(x, shape=[n,8,3])
//   y = concat(copy, p, axis=[2], in_place=[1])
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

Graph concat_in_place(const Graph& graph);

}  // namespace trivet
