// Slice pushdown. Where all the users of a value read the same slice of it, only that slice is
// computed, and so on towards the inputs. So where a classifier reads one token, the last layer
// computes keys and values for all tokens, and the rest for that one. A slice stops at a reshape
// that merges its axis with another. The stride of a 1x1 convolution counts as a slice, and a wider
// window that is sliced so takes a longer stride. An index that no output depends on may go
// unchecked.
//
// Given
//   x = input f32[8,4]
//   w = input f32[4,4]
// it turns
//   p = matmul(x, w)
//   y = slice(p, starts=[0,0], steps=[1,1], shape=[1,4])
// into
//   s = slice(x, starts=[0,0], steps=[1,1], shape=[1,4])
//   y = matmul(s, w)
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

Graph push_down_slices(const Graph& graph);

}  // namespace trivet
