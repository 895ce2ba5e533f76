// Needs folded constants. Makes one matmul of those that read the same input, such as a layer's
// query, key and value. It leaves them apart where one would lose an epilogue other than its bias,
// or where weights would be stored twice.
//
// Given
//   x = input f32[n,4]
// it turns
//   u = constant f32[4,8] ...
//   v = constant f32[4,8] ...
//   p = matmul(x, u)
//   q = matmul(x, v)
//   a = reshape(p, shape=[n,8,1])
//   b = reshape(q, shape=[n,1,8])
//   y = matmul(a, b)
// into
//   w = constant f32[4,16] ...
//   all = matmul(x, w)
//   p = slice(all, starts=[0,0], steps=[1,1], shape=[n,8])
//   q = slice(all, starts=[0,8], steps=[1,1], shape=[n,8])
//   a = reshape(p, shape=[n,8,1])
//   b = reshape(q, shape=[n,1,8])
//   y = matmul(a, b)
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

Graph fuse_horizontally(const Graph& graph);

}  // namespace trivet
