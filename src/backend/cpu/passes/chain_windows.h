// A fusion rule of the CPU's own. It turns two groups
//   image = group(x, w) { conv, max }
//   y = group(image) { pool_max }
// into one, which keeps only a few lines of the image at a time:
//   y = group(x, w) { conv, max, pool_max }
#pragma once

#include "schedule/materialise.h"

namespace trivet::cpu {

/// Joins the group of a convolution to that of the pool or depthwise convolution that alone reads
/// it, where the lines that a CPU's kernel then computes twice cost less than storing the image
/// would.
void chain_windows(const Graph& graph, Materialised& materialised);

}  // namespace trivet::cpu
