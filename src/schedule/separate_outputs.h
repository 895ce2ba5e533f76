// Copies each output that is an input, a constant or an earlier output, since every output is
// stored in a buffer of its own.
//
// Given
//   x = input f32[n]
// it turns
//   y = constant f32[2] {1, 2}
// into
//   c = constant f32[2] {1, 2}
//   y = reshape(c, shape=[2])
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

Graph separate_outputs(const Graph& graph);

}  // namespace trivet
