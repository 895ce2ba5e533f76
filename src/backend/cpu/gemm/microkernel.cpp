#include "backend/cpu/gemm/microkernel.h"

#include <algorithm>

#include "backend/cpu/gemm/microkernels/f32.h"
#include "backend/cpu/gemm/microkernels/integer.h"
#include "backend/gemm.h"
#include "ir/primitives/block_matmul.h"
#include "ir/primitives/ordered_matmul.h"
#include "ir/primitives/paired_matmul.h"
#include "support/memory.h"

namespace trivet::cpu {
namespace {

/// Beside the accumulators live a row of B, the temporaries and, without FMA, one product.
/// AVX2: 6x2 + 2 + 1 = 15 of 16 registers. AVX-512 and NEON: 6x4 + 4 + 1 = 29 of 32.
int rows_that_fit(const Cpu& target, const MicrokernelType& type, int vectors) {
  const int product = is_float(type.accumulator) && !target.vectors.has_fma ? 1 : 0;
  const int spare = target.vectors.registers - vectors - type.temporaries - product;
  // Each row needs an address, and x86 has general registers for no more than eight.
  return std::min(spare / vectors, 8);
}

std::optional<int64_t> streak_of(const Node& gemm) {
  if (gemm.is(prim::ordered_matmul)) return gemm.as<attr::OrderedMatmul>().streak;
  return gemm.is(prim::conv) ? gemm.as<attr::Conv>().streak : std::nullopt;
}

bool suits(const MicrokernelType& type, const Node& gemm) {
  if (type.has_streaks != streak_of(gemm).has_value()) return false;
  if ((type.pair != nullptr) != gemm.is(prim::paired_matmul)) return false;
  if (gemm.is(prim::conv) && is_widening(gemm)) {  // Its loader widens bytes to 16 bits.
    const bool takes_codes = type.a == DType::I16 || type.a == gemm.operands[0].dtype();
    return takes_codes && type.b == DType::I8 && type.kr == packing_of(gemm).kr.value_or(1);
  }
  // Weights in blocks are unpacked to floats, and so are a convolution's bytes.
  const DType weights = gemm.operands[1].dtype();
  const bool takes_weights = gemm.is(prim::block_matmul) || compute_type(weights) == type.b ||
                             (gemm.is(prim::conv) && weights == DType::I8 && type.b == DType::F32);
  // No step may straddle two of a convolution's taps, or the end of a row.
  const Dim& channels = gemm.definition->body->extents.back();
  return gemm.operands[0].dtype() == type.a && takes_weights && channels % type.kr == 0;
}

}  // namespace

std::vector<const MicrokernelType*>& microkernel_types() {
  static std::vector<const MicrokernelType*> types{
      &f32_microkernel, &f32_pairs, &avx512_vnni, &avx_vnni,
      &neon_dot,        &x86_bytes, &x86_words,   &plain_words,
  };
  return types;
}

bool runs_on(const MicrokernelType& type, const Cpu& target) {
  return std::ranges::all_of(type.features, [&](std::string_view name) {
    return target.has(name) || target.architecture == name;
  });
}

Microkernel::Microkernel(const Cpu& target, const MicrokernelType& type, int vectors)
    : type(type),
      lanes(target.lanes(type.accumulator)),
      vectors(vectors),
      mr(rows_that_fit(target, type, vectors)) {}

const MicrokernelType* find_microkernel(const Cpu& target, const Node& node) {
  if (!is_gemm(node)) return nullptr;
  for (const MicrokernelType* type : microkernel_types()) {
    if (runs_on(*type, target) && suits(*type, node)) return type;
  }
  return nullptr;
}

const MicrokernelType& integer_microkernel_for(const Cpu& target, bool allow_streaks) {
  return **std::ranges::find_if(microkernel_types(), [&](const MicrokernelType* type) {
    return type->b == DType::I8 && runs_on(*type, target) && (allow_streaks || !type->has_streaks);
  });
}

const MicrokernelType& word_microkernel_for(const Cpu& target) {
  return runs_on(x86_words, target) ? x86_words : plain_words;
}

Microkernel best_microkernel(const Cpu& target, const MicrokernelType& type, const Dim& n) {
  // A core does two multiply-adds and two loads per cycle, and a multiply-add takes four cycles.
  const auto cycles_per_row = [&](int vectors) {
    const Microkernel it(target, type, vectors);
    const int step = std::max({it.mr * vectors, it.mr + vectors, 8});
    return static_cast<double>(ceil_div(n.value(), it.nr()) * step) / (2 * it.mr);
  };
  int best = target.vectors.registers / 8;
  for (int vectors = best + 1; n.is_constant() && vectors >= 1; --vectors) {
    // Other shapes load more per multiply-add, or more weights, so they have to save a clear tenth.
    if (cycles_per_row(vectors) < 0.9 * cycles_per_row(best)) best = vectors;
  }
  return {target, type, best};
}

Microkernel choose_microkernel(const Cpu& target, const Node& gemm) {
  const MicrokernelType* type = find_microkernel(target, gemm);
  invariant(type != nullptr, "this GEMM has no microkernel");
  const Gemm shape{Value(&gemm)};
  if (gemm.is(prim::block_matmul)) return best_microkernel(target, *type, shape.n);
  const std::optional<int64_t> width =
      shape.is_packed() ? shape.panel_width() : shape.sparse_width();
  if (width) {
    Microkernel packed(target, *type, static_cast<int>(*width / target.lanes(type->accumulator)));
    packed.streak = static_cast<int>(streak_of(gemm).value_or(1));
    return packed;
  }
  return best_microkernel(target, *type, shape.n);
}

}  // namespace trivet::cpu
