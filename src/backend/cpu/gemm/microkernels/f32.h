// float32 times float32, on any CPU: each row's element is broadcast, and meets all the columns.
#pragma once

#include "backend/cpu/gemm/microkernel.h"

namespace trivet::cpu {

inline void f32_step(loop::Builder& b, const KStep& step) {
  auto accumulator = step.accumulators.begin();
  for (const loop::Value& row : step.rows) {
    const loop::Value x = b.broadcast(b.load(b.offset(row, step.k), 1), step.lanes);
    for (const loop::Value& column : step.columns) {
      b.set(*accumulator, b.mul_add(x, column, b.get(*accumulator)));
      ++accumulator;
    }
  }
}

inline const MicrokernelType f32_microkernel{
    .a = DType::F32, .b = DType::F32, .accumulator = DType::F32, .step = f32_step};

}  // namespace trivet::cpu
