// Needs folded constants. In a graph with integer convolutions, it gathers the scales, biases and
// zeros on the way to each rounding into one multiply-add for each value that takes part. A ReLU
// that the codes' own range implies is left out, and so is a rounding that gives the same codes
// back. The result differs only where a number lies within float32's error of a tie.
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

Graph merge_scales(const Graph& graph);

}  // namespace trivet
