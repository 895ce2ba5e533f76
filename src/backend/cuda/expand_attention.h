// Writes the attention primitive out as masks, a softmax and a matmul, which fusion chains into one
// kernel again.
#pragma once

#include "ir/graph/graph.h"

namespace trivet::cuda {

Graph expand_attention(const Graph& graph);

}  // namespace trivet::cuda
