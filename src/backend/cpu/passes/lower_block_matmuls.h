// Makes a `block_matmul` of each matmul that still has quantised weights, and packs those. Its rows
// stay codes if they have the weights' blocks, and an integer microkernel can take the two.
//
// Given
//   x = input f32[n,16]
//   c = constant u8[16,1] {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}
//   z = constant u8[1,1] {8}
//   s = constant f32[1,1] {0.5}
// it turns
//   w = dequantise(c, z, s, blocks=[1,1])
//   y = matmul(x, w)
// into
//   p = constant u8[1,1,16,8] ...
//   q = constant u8[1,1,1,1] {8}
//   r = constant f32[1,1,1,1] {0.5}
//   y = block_matmul(x, p, q, r, columns=[1], bits=[8], block=[16])
#pragma once

#include "ir/graph/graph.h"
#include "target/cpu.h"

namespace trivet::cpu {

Graph lower_block_matmuls(const Graph& graph, const Cpu& target);

}  // namespace trivet::cpu
