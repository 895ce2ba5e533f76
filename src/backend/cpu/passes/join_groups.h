// Joins the groups of a convolution with float32 weights until each fills a vector. The zeros that
// keep them apart take only lanes that were idle. They would let a NaN or an infinity through, so
// the kernel checks its sums. The example is for AVX2.
//
// Given
//   x = input f32[n,8,4]
// it turns
//   w = constant f32[1,2,2] {1, 2, 3, 4}
//   y = conv(x, w, groups=[2], size=[1], strides=[1], dilations=[1], before=[0], after=[0])
// into
//   w = constant f32[1,4,2] {1, 0, 3, 0, 0, 2, 0, 4}
//   y = conv(x, w, groups=[1], joined=[2],
//   size=[1], strides=[1], dilations=[1], before=[0], after=[0])
#pragma once

#include "ir/graph/graph.h"
#include "target/cpu.h"

namespace trivet::cpu {

Graph join_groups(const Graph& graph, const Cpu& target);

}  // namespace trivet::cpu
