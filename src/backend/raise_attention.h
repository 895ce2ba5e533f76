// Makes the attention primitive of a softmax between two matmuls. All that comes before the softmax
// stays as the model wrote it, and so does what a row without a finite score gives.
//
// Given
//   q = input f32[2,n,4]
//   k = input f32[2,4,n]
//   v = input f32[2,n,4]
//   s = matmul(q, k)
// it turns
//   m = reduce_max(s, axes=[2])
//   a = broadcast(m, shape=[2,n,n])
//   d = sub(s, a)
//   e = exp(d)
//   t = reduce_add(e, axes=[2])
//   b = broadcast(t, shape=[2,n,n])
//   w = div(e, b)
//   y = matmul(w, v)
// into
//   y = attention(s, v)
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

Graph raise_attention(const Graph& graph);

}  // namespace trivet
