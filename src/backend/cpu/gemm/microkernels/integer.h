// Codes times int8 weights, with exact int32 sums. Each row's KR codes are broadcast as one word,
// and meet all the columns in a dot product. llvm/dot_products.cpp picks the instructions.
#pragma once

#include "backend/cpu/gemm/microkernel.h"

namespace trivet::cpu {

inline void integer_step(loop::Builder& b, const KStep& step) {
  const MicrokernelType& type = step.type;
  const DType word = unsigned_of_size(type.kr * size_of(type.a));
  auto accumulator = step.accumulators.begin();
  for (const loop::Value& row : step.rows) {
    const loop::Value codes = b.bitcast(b.load(b.offset(row, step.k), type.kr), word);
    const loop::Value x = b.bitcast(b.broadcast(codes, step.lanes), type.a);
    for (const loop::Value& column : step.columns) {
      const loop::Value weights = type.a == DType::I16 ? b.convert(column, type.a) : column;
      b.set(*accumulator, b.dot(b.get(*accumulator), x, weights, type.needs_small_pairs));
      ++accumulator;
    }
  }
}

inline MicrokernelType integer_microkernel(DType a, int kr, std::vector<std::string_view> features,
                                           int temporaries, bool needs_small_pairs = false) {
  return {a,           DType::I8,         DType::I32,  kr, std::move(features),
          temporaries, needs_small_pairs, integer_step};
}

/// `vpdpbusd`, in its two encodings.
inline const MicrokernelType avx512_vnni = integer_microkernel(DType::U8, 4, {"avx512vnni"}, 1);
inline const MicrokernelType avx_vnni = integer_microkernel(DType::U8, 4, {"avxvnni"}, 1);
/// `sdot`.
inline const MicrokernelType neon_dot = integer_microkernel(DType::I8, 4, {"dotprod"}, 1);
/// `pmaddubsw` and then `pmaddwd`. The first saturates where a pair of weights is not small.
inline const MicrokernelType x86_bytes = integer_microkernel(DType::U8, 4, {"x86_64"}, 3, true);
/// `pmaddwd` alone, for any weights.
inline const MicrokernelType x86_words = integer_microkernel(DType::I16, 2, {"x86_64"}, 2);
/// A widening multiply-add, which is `smlal` on NEON.
inline const MicrokernelType plain_words = integer_microkernel(DType::I16, 1, {}, 1);

}  // namespace trivet::cpu
