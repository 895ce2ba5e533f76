// A fusion rule. Two block matmuls of the same rows become one group, if their results meet element
// by element. The rows are then rounded once, and the threads meet once. It turns
//   gate = group(x) { block_matmul, silu }
//   y = group(x, gate) { block_matmul, mul }
// into one kernel that stores only y.
#pragma once

#include "schedule/materialise.h"

namespace trivet::cpu {

void pair_matmuls(const Graph& graph, Materialised& materialised);

}  // namespace trivet::cpu
