// The example of CONTRIBUTING.md. It multiplies int8 by int8 in portable instructions.
#pragma once

#include "backend/cpu/gemm/microkernel.h"

namespace trivet::cpu {

inline void i8_step(loop::Builder& b, const KStep& step) {
  auto accumulator = step.accumulators.begin();
  for (const loop::Value& row : step.rows) {
    for (const loop::Value& column : step.columns) {
      const loop::Value words = b.bitcast(column, DType::I32);  // Four steps of K in each lane.
      loop::Value sum = b.get(*accumulator);
      for (int i = 0; i < 4; ++i) {
        const loop::Value x = b.convert(b.load(b.offset(row, step.k + i), 1), DType::I32);
        const loop::Value word = b.apply(Op::ShiftRight, {words, b.constant_like(words, 8 * i)});
        const loop::Value y = b.convert(b.convert(word, DType::I8), DType::I32);
        sum = b.apply(Op::Add, {sum, b.apply(Op::Mul, {x, y})});
      }
      b.set(*accumulator++, sum);
    }
  }
}

inline const MicrokernelType i8_microkernel{
    .a = DType::I8, .b = DType::I8, .accumulator = DType::I32, .kr = 4, .step = i8_step};

}  // namespace trivet::cpu
