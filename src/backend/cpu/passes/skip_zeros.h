// Marks the matmuls that follow a relu and may have one row as `sparse`, if their weights are
// finite and exceed the second-level cache. For a single row, the kernel then reads only the
// weights that meet no zero, so its time depends on the data. That takes panels of at least 128
// bytes a step. A static row is packed so on every CPU, but with a symbolic batch only AVX-512's
// microkernels are as wide. The example is for AVX2.
//
// Given
//   x = input f32[1,512]
//   zero = constant f32[] {0}
//   zeros = broadcast(zero, shape=[1,512])
//   r = max(x, zeros)
//   w = constant f32[512,512] ...
// it turns
//   y = matmul(r, w)
// into
//   y = matmul(r, w, sparse=[64])
#pragma once

#include "ir/graph/graph.h"
#include "target/cpu.h"

namespace trivet::cpu {

Graph skip_zeros(const Graph& graph, const Cpu& target);

}  // namespace trivet::cpu
