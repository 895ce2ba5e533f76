// Exporters repeat each head of keys and values for the heads of queries that share it, and scale
// the keys. This has a matmul read each head once, for all those queries as rows, and moves a scale
// of a state's keys to the queries. A cache can then be read where it lies.
//
// Given
//   q = input f32[1,4,n,8]
//   k = input f32[1,2,1,8,m]
//   b = broadcast(k, shape=[1,2,2,8,m])
//   r = reshape(b, shape=[1,4,8,m])
// it turns
//   y = matmul(q, r)
// into
//   a = reshape(q, shape=[1,2,2*n,8])
//   s = slice(r, starts=[0,0,0,0], steps=[1,2,1,1], shape=[1,2,8,m])
//   p = matmul(a, s)
//   y = reshape(p, shape=[1,4,n,m])
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

Graph group_heads(const Graph& graph);

}  // namespace trivet
