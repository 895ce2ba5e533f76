// Has an integer microkernel compute each `is_integer_conv`, as a widening convolution. The image
// is padded with its zero, so the zeros come off in the epilogue as they do after a matmul.
//
// The cost model chooses between a direct sum, in streaks if the weights allow them or with its
// saturation repaired, and Winograd's method on 16-bit integers. That is taken only where the
// weights prove that nothing overflows, so every way gives the same sums.
#pragma once

#include "ir/graph/graph.h"
#include "target/cpu.h"

namespace trivet::cpu {

Graph lower_integer_convs(const Graph& graph, const Cpu& target);

}  // namespace trivet::cpu
