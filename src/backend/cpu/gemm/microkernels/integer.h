// Codes times int8 weights, with exact int32 sums. Each row's KR codes are broadcast as one word,
// and meet all the columns in a dot product. llvm/dot_products.cpp picks the instructions.
#pragma once

#include "backend/cpu/gemm/microkernel.h"

namespace trivet::cpu {

inline loop::Value codes_of_row(loop::Builder& b, const KStep& step, const loop::Value& row) {
  const MicrokernelType& type = step.type;
  const DType word = unsigned_of_size(type.kr * size_of(type.a));
  const loop::Value codes = b.bitcast(b.load(b.offset(row, step.k), type.kr), word);
  return b.bitcast(b.broadcast(codes, step.lanes), type.a);
}

inline void dot_step(loop::Builder& b, const KStep& step) {
  auto accumulator = step.accumulators.begin();
  for (const loop::Value& row : step.rows) {
    const loop::Value x = codes_of_row(b, step, row);
    for (const loop::Value& column : step.columns) {
      const loop::Value weights =
          step.type.a == DType::I16 ? b.convert(column, DType::I16) : column;
      b.set(*accumulator, b.dot(b.get(*accumulator), x, weights));
      ++accumulator;
    }
  }
}

inline void step_of_streak(loop::Builder& b, const KStep& step) {
  size_t i = 0;
  for (const loop::Value& row : step.rows) {
    const loop::Value x = codes_of_row(b, step, row);
    for (const loop::Value& column : step.columns) {
      const loop::Value sum = b.dot(b.get(step.streak_sums[i]), x, column);
      const auto all = [&](int value) {
        return b.constant(make_integer(DType::I16, value), sum.type.lanes);
      };
      b.set(step.streak_sums[i], step.ends_streak ? all(0) : sum);
      if (step.ends_streak)
        b.set(step.accumulators[i], b.dot(b.get(step.accumulators[i]), sum, all(1)));
      ++i;
    }
  }
}

inline MicrokernelType integer_microkernel(DType a, int kr, std::vector<std::string_view> features,
                                           int temporaries, bool has_streaks = false) {
  return {a,
          DType::I8,
          DType::I32,
          kr,
          std::move(features),
          temporaries,
          has_streaks,
          has_streaks ? step_of_streak : dot_step};
}

/// `vpdpbusd`, in its two encodings.
inline const MicrokernelType avx512_vnni = integer_microkernel(DType::U8, 4, {"avx512vnni"}, 1);
inline const MicrokernelType avx_vnni = integer_microkernel(DType::U8, 4, {"avxvnni"}, 1);
/// `sdot`.
inline const MicrokernelType neon_dot = integer_microkernel(DType::I8, 4, {"dotprod"}, 1);
/// `pmaddubsw`, and `pmaddwd` after each streak.
inline const MicrokernelType x86_bytes = integer_microkernel(DType::U8, 4, {"x86_64"}, 3, true);
/// `pmaddwd` alone, for any weights.
inline const MicrokernelType x86_words = integer_microkernel(DType::I16, 2, {"x86_64"}, 2);
/// A widening multiply-add, which is `smlal` on NEON.
inline const MicrokernelType plain_words = integer_microkernel(DType::I16, 1, {}, 1);

}  // namespace trivet::cpu
