// Adds a pad to the padding of the convolution or pool after it, if both fill with the same value,
// and the pad only adds to spatial axes.
//
// Given
//   x = input f32[n,8,3]
//   zero = constant f32[] {0}
// it turns
//   p = pad(x, zero, before=[0,1,0], after=[0,1,0])
//   y = pool_add(p, size=[3], strides=[1], dilations=[1], before=[0], after=[0])
// into
//   y = pool_add(x, size=[3], strides=[1], dilations=[1], before=[1], after=[1])
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

Graph fold_pads(const Graph& graph);

}  // namespace trivet
