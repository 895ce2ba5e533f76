// How attention takes each of its two matmuls. They are float32 in the graph, but many cores
// multiply pairs of 16-bit numbers twice as fast:
//
//   int16      exactly, where both operands are 8-bit codes less their zeros
//   bfloat16   where the model's layers are rounded to integers anyway, which loses far more
#pragma once

#include "backend/cpu/gemm/microkernel.h"
#include "backend/gemm.h"
#include "backend/numerics.h"

namespace trivet::cpu {

struct HeadMatmul {
  Gemm gemm;
  Microkernel microkernel;
};

/// With `pads`, the caller rounds K up to whole steps.
HeadMatmul plan_head_matmul(const Cpu& target, const Numerics& numerics, Value anchor, bool pads);

}  // namespace trivet::cpu
