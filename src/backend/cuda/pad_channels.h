// Pads the channels of a convolution with zeros, until a GEMM can copy each pixel as it lies. That
// takes a pass over the image, and saves gathering each element for every tap that meets it.
//
// Given
//   x = input f32[n,8,3]
// it turns
//   w = constant f32[2,3,1] {1, 2, 3, 4, 5, 6}
//   y = conv(x, w, groups=[1], size=[2], strides=[1], dilations=[1], before=[0], after=[0])
// into
//   zero = constant f32[] {0}
//   wide = pad(x, zero, before=[0,0,0], after=[0,0,1])
//   w = constant f32[2,4,1] {1, 2, 3, 0, 4, 5, 6, 0}
//   y = conv(wide, w, groups=[1], size=[2], strides=[1], dilations=[1], before=[0], after=[0])
#pragma once

#include "ir/graph/graph.h"

namespace trivet::cuda {

Graph pad_channels(const Graph& graph);

}  // namespace trivet::cuda
