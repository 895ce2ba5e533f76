// Leaves `dequantise` nodes only as the direct operands of the layers that a back end can compute
// from the codes: matmuls with constant quantised weights or of integers, and the convolutions of
// quantised_convs.h. For any other user, it writes the node out as elementwise work, which the
// other passes can move and fold. Where two activations meet, as in attention, their scales are
// applied after the matmul.
//
// Given
//   x = input f32[n,2]
//   c = constant i8[3,2] {1, 2, 3, 4, 5, 6}
//   z = constant i8[1,1] {0}
//   s = constant f32[3,1] {0.5, 0.25, 2}
// it turns
//   d = dequantise(c, z, s, blocks=[1,1])
//   w = transpose(d, order=[1,0])
//   y = matmul(x, w)
// into
//   a = transpose(c, order=[1,0])
//   b = reshape(s, shape=[1,3])
//   w = dequantise(a, z, b, blocks=[1,1])
//   y = matmul(x, w)
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

enum class KeptCodes : uint8_t {
  None,  ///< No layer counts, and one of integers is computed exactly in float32.
  /// The weights of a convolution of floats are written out too, as they must be to be quantised
  /// afresh.
  NotOfFloatConvs,
  All,
};

Graph find_quantised_layers(const Graph& graph, KeptCodes kept);

}  // namespace trivet
