// Packs the constant weights of GEMMs in the panels that the back end's kernels read. A table
// that is such weights, transposed, is looked up in their panels. The example is for AVX2, where a
// panel is at least one vector of 8 columns.
//
// Given
//   x = input f32[n,2]
// it turns
//   w = constant f32[2,3] {1, 2, 3, 4, 5, 6}
//   y = matmul(x, w)
// into
//   w = constant f32[1,1,2,8] {1, 2, 3, 0, 0, 0, 0, 0, 4, 5, 6, 0, 0, 0, 0, 0}
//   y = matmul(x, w, columns=[3])
#pragma once

#include "backend/backend.h"

namespace trivet {

Graph pack_weights(const Graph& graph, const Backend& backend);

/// Whether that pass would pack the weights of `node`.
bool can_pack(const Node& node, const Backend& backend);

}  // namespace trivet
