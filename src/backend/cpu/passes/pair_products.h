// Turns wide matmuls by constant float32 weights into `paired_matmul`s, for a CPU whose adders work
// beside its multipliers. The rounding error of such a sum goes with the norms of the row and of
// the weights, and not with its own terms. So weights stay as they are if a row or a column of
// theirs is far smaller than the others.
//
// Given
//   x = input f32[n,256]
//   w = constant f32[256,256] ...
// it turns
//   y = matmul(x, w)
// into
//   p = constant f32[1,4,256,64] ...
//   t = constant f32[257] ...
//   y = paired_matmul(x, p, t, columns=[256])
#pragma once

#include "ir/graph/graph.h"
#include "target/cpu.h"

namespace trivet::cpu {

Graph pair_products(const Graph& graph, const Cpu& target);

}  // namespace trivet::cpu
