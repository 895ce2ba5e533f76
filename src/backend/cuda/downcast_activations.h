// Has GEMMs read both operands in 16 bits, and windows their input: what the model has so, and
// whatever else is rounded to `half`, if that is given. The example is for float16.
//
// Given
//   x = input f32[n,2]
//   a = exp(x)
// it turns
//   w = constant f32[2,2] {1, 2, 3, 4}
//   y = matmul(a, w)
// into
//   h = to_f16(a)
//   w = constant f16[2,2] {1, 2, 3, 4}
//   y = matmul(h, w)
#pragma once

#include <optional>

#include "ir/graph/graph.h"

namespace trivet::cuda {

Graph downcast_activations(const Graph& graph, std::optional<DType> half);

}  // namespace trivet::cuda
