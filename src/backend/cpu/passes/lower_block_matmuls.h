// Makes a `block_matmul` of each matmul that still has quantised weights, and packs those if they
// are not yet. It takes in the rounding of the rows, if an integer microkernel can multiply the
// two.
//
// Given
//   x = input f32[n,32]
// it turns
//   c = constant u8[32,1] ...
//   z = constant u8[1,1] {128}
//   s = constant f32[1,1] {0.5}
//   r = round_blocks(x, block=[32])
//   w = dequantise(c, z, s, blocks=[1,1])
//   y = matmul(r, w)
// into
//   p = constant u32[1,1,288] ...
//   y = block_matmul(x, p, columns=[1], row_block=[32], bits=[8], block=[32], mantissa=[23],
//   zero=[128])
#pragma once

#include "ir/graph/graph.h"

namespace trivet::cpu {

Graph lower_block_matmuls(const Graph& graph);

}  // namespace trivet::cpu
