#pragma once

#include "schedule/materialise.h"

namespace trivet {

/// Joins the group of a convolution to that of the pool or depthwise convolution that alone reads
/// it, where the lines that a CPU's kernel then computes twice cost less than storing the image
/// would.
void chain_windows(const Graph& graph, Materialised& materialised);

}  // namespace trivet
