// Has a float convolution by quantised weights read them as int8, which its kernel widens as it
// goes. Their scales move to the epilogue. Any zeros become a third operand, which is taken off
// each weight before it multiplies.
//
// A depthwise layer on codes is a little quicker with float32 weights. The first layers, which have
// few weights and many pixels, keep those until they add 4% to the model. The rest get int8.
//
// Given
//   x = input f32[1,8,8,2]
//   c = constant i8[1,1,2,2] {1, 2, 3, 4}
// it turns
//   z = constant i8[1,1,1,1] {0}
//   s = constant f32[1,1,1,1] {0.5}
//   w = dequantise(c, z, s, blocks=[1,1,1,1])
//   y = conv(x, w, groups=[1],
//   size=[1,1], strides=[1,1], dilations=[1,1], before=[0,0], after=[0,0])
// into
//   a = conv(x, c, groups=[1],
//   size=[1,1], strides=[1,1], dilations=[1,1], before=[0,0], after=[0,0])
//   s = constant f32[1,1,1,1] {0.5}
//   b = broadcast(s, shape=[1,8,8,2])
//   y = mul(a, b)
#pragma once

#include "ir/graph/graph.h"

namespace trivet::cpu {

Graph keep_weights_narrow(const Graph& graph);

}  // namespace trivet::cpu
