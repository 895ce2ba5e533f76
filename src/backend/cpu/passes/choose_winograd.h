// Transforms the weights of the convolutions that a CPU does sooner by Winograd's method: those in
// two dimensions, of stride 1, with float32 or int8 weights. Each axis takes F(m, r) with 4 or 6
// points, or 8 if the other axis has one tap. So 3x3 has F(4,3), F(2,3) and their mixtures, 5x5 has
// F(2,5), and 1x7 has F(2,7). A cost model adds up the multiplications, the transforms and the
// streaming of the larger weights, and takes a form that saves a tenth. The plain weights follow
// the transformed ones, and the node's definition reads those, so the interpreter remains its
// oracle. Int8 weights stay as they are, for the kernel to transform. Below, there are 36 points
// and 9 taps.
//
// Given
//   x = input f32[1,56,56,64]
// it turns
//   w = constant f32[3,3,64,64] ...
//   y = conv(x, w, groups=[1],
//   size=[3,3], strides=[1,1], dilations=[1,1], before=[1,1], after=[1,1])
// into
//   w = constant f32[45,64,64] ...
//   y = conv(x, w, groups=[1], winograd=[4,4],
//   size=[3,3], strides=[1,1], dilations=[1,1], before=[1,1], after=[1,1])
#pragma once

#include "ir/graph/graph.h"
#include "target/cpu.h"

namespace trivet::cpu {

Graph choose_winograd(const Graph& graph, const Cpu& target);

}  // namespace trivet::cpu
