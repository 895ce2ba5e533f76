// Needs folded constants. Where the rows of a matmul are a flattened transpose, such as a channels-
// last image, it reorders the weights instead, unless another layer has them too.
//
// Given
//   x = input f32[n,2,3]
// it turns
//   t = transpose(x, order=[0,2,1])
//   r = reshape(t, shape=[n,6])
//   w = constant f32[6,1] {1, 2, 3, 4, 5, 6}
//   y = matmul(r, w)
// into
//   r = reshape(x, shape=[n,6])
//   w = constant f32[6,1] {1, 3, 5, 2, 4, 6}
//   y = matmul(r, w)
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

Graph absorb_flattens(const Graph& graph);

}  // namespace trivet
