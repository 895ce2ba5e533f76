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

/// Two steps in one multiply-add and two additions.
inline void f32_pair(loop::Builder& b, const KStep& step, std::span<const loop::Value> second) {
  auto accumulator = step.accumulators.begin();
  for (const loop::Value& row : step.rows) {
    const loop::Value x0 = b.broadcast(b.load(b.offset(row, step.k), 1), step.lanes);
    const loop::Value x1 = b.broadcast(b.load(b.offset(row, step.k + 1), 1), step.lanes);
    for (size_t v = 0; v < second.size(); ++v, ++accumulator) {
      const loop::Value left = b.apply(Op::Add, {x0, second[v]});
      const loop::Value right = b.apply(Op::Add, {x1, step.columns[v]});
      const loop::Value sum = b.mul_add(left, right, b.get(*accumulator));
      b.set(*accumulator, sum);
      // If a factor ended here, LLVM would give its register to the sum, and then spill.
      b.settle({sum, left, right});
    }
  }
}

/// A pair holds four more columns, two elements of a row, and their two sums.
inline const MicrokernelType f32_pairs{.a = DType::F32,
                                       .b = DType::F32,
                                       .accumulator = DType::F32,
                                       .temporaries = 8,
                                       .step = f32_step,
                                       .pair = f32_pair};

}  // namespace trivet::cpu
