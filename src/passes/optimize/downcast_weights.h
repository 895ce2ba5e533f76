// Has GEMMs and gathers read their large weights in 16 bits: those that the model has so, and the
// float32 constants that can be rounded to `half`, if that is given, without overflowing. The
// example is for float16.
//
// Given
//   x = input f32[n,128]
// it turns
//   w = constant f32[128,64] ...
//   y = matmul(x, w)
// into
//   w = constant f16[128,64] ...
//   y = matmul(x, w)
#pragma once

#include <optional>

#include "ir/graph/graph.h"

namespace trivet {

Graph downcast_weights(const Graph& graph, std::optional<DType> half);

}  // namespace trivet
