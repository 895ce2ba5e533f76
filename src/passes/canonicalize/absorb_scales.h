// Moves the scales that follow a matmul of integers into its operands. A dynamically quantised
// layer then has the form of any other quantised one.
//
// Given
//   c = input u8[n,2]
//   z = input u8[1,1]
//   d = constant i8[2,3] {1, 2, 3, 4, 5, 6}
//   o = constant i8[1,1] {0}
//   s = constant f32[1,3] {0.5, 0.25, 2}
// it turns
//   x = dequantise(c, z, blocks=[1,1])
//   w = dequantise(d, o, blocks=[1,1])
//   p = matmul(x, w)
//   q = to_f32(p)
//   t = broadcast(s, shape=[n,3])
//   y = mul(q, t)
// into
//   u = constant f32[] {1}
//   v = reshape(u, shape=[1,1])
//   x = dequantise(c, z, v, blocks=[1,1])
//   w = dequantise(d, o, s, blocks=[1,1])
//   y = matmul(x, w)
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

Graph absorb_scales(const Graph& graph);

}  // namespace trivet
