// Replaces what depends only on constants. The interpreter computes values of up to 4,096 elements
// now. Larger ones become lazy constants where a streaming routine can make them, and are otherwise
// left to run with the model. Casts and dequantisation fold only into the weights of a GEMM, since
// a table that is gathered from would merely grow.
//
// Given
//   x = input f32[n,2]
//   w = constant f32[2,2] {1, 2, 3, 4}
// it turns
//   t = transpose(w, order=[1,0])
//   y = matmul(x, t)
// into
//   t = constant f32[2,2] {1, 3, 2, 4}
//   y = matmul(x, t)
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

Graph fold_constants(const Graph& graph);

}  // namespace trivet
