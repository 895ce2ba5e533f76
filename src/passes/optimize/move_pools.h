// Needs folded batch norms. Exchanges an average pool and a 1x1 convolution, where that saves work
// and no bias meets padding. Also moves a max pool before a concat of channels, to be fused with
// each part.
//
// Given
//   x = input f32[n,8,4]
//   w = constant f32[1,4,1] {1, 2, 3, 4}
// it turns
//   p = pool_add(x, size=[3], strides=[1], dilations=[1], before=[0], after=[0])
//   y = conv(p, w, groups=[1], size=[1], strides=[1], dilations=[1], before=[0], after=[0])
// into
//   c = conv(x, w, groups=[1], size=[1], strides=[1], dilations=[1], before=[0], after=[0])
//   y = pool_add(c, size=[3], strides=[1], dilations=[1], before=[0], after=[0])
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

Graph move_pools(const Graph& graph);

}  // namespace trivet
