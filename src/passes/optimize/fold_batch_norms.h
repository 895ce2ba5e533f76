// Needs folded constants. Moves a constant scale per column, such as a batch norm's, into the
// float32 weights of the matmul or convolution before it, and merges the biases around it. 16-bit
// weights would be rounded again, so their scale stays in the epilogue.
//
// Given
//   x = input f32[n,2]
// it turns
//   w = constant f32[2,2] {1, 2, 3, 4}
//   p = matmul(x, w)
//   s = constant f32[2] {10, 100}
//   scale = broadcast(s, shape=[n,2])
//   y = mul(p, scale)
// into
//   w = constant f32[2,2] {10, 200, 30, 400}
//   y = matmul(x, w)
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

Graph fold_batch_norms(const Graph& graph);

}  // namespace trivet
