// Runs the float model on samples, and notes in its graph what its convolutions were given, and
// which of them are sensitive. That
// graph then stands for the samples, in the cache's key too, and no sample is kept.
#pragma once

#include "ir/graph/graph.h"
#include "trivet/trivet.hpp"

namespace trivet {

/// The optimised graph, with an `observed` node before each convolution that could be quantised.
/// Without `options.calibration`, it is the graph as it was.
Graph calibrate(Graph graph, const CompileOptions& options);

}  // namespace trivet
