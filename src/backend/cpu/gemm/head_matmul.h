// How attention takes each of its two matmuls. They are float32 in the graph, but many cores
// multiply pairs of 16-bit numbers twice as fast:
//
//   int16      exactly, where both operands are 8-bit codes less their zeros
//   bfloat16   where the model's layers are rounded to integers anyway, which loses far more
#pragma once

#include "backend/cpu/gemm/microkernel.h"
#include "backend/gemm.h"
#include "backend/kernel_builder.h"

namespace trivet::cpu {

struct HeadMatmul {
  Gemm gemm;
  Microkernel microkernel;
};

/// With `pads`, the caller rounds K up to whole steps.
HeadMatmul plan_head_matmul(const Cpu& target, const Numerics& numerics, Value anchor, bool pads);

// Packing does too little to hide its loads. So each query fetches its counterpart in the next
// head, which is `item`, and the key and the value of its own number.
void prefetch_query(KernelBuilder& b, const Gemm& first, const Dims& item, const Dim& number);
void prefetch_value(KernelBuilder& b, const Gemm& second, const Dims& item, const Dim& number);

}  // namespace trivet::cpu
