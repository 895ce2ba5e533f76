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

/// How many of the groups, which have these `columns` in all, to make one of.
int64_t groups_to_join(int64_t groups, int64_t columns, const Cpu& target);

/// The weights for groups that are `factor` of the old ones each, with zeros between those.
Constant joined_weights(const Constant& weights, int64_t groups, int64_t factor);

}  // namespace trivet::cpu
