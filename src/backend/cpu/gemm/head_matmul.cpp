#include "backend/cpu/gemm/head_matmul.h"

#include <algorithm>

#include "backend/cpu/gemm/microkernels/f32.h"
#include "backend/cpu/gemm/microkernels/integer.h"
#include "passes/analysis/patterns.h"

namespace trivet::cpu {
namespace {

/// `vpdpwssd`, or `pmaddwd`.
const MicrokernelType int16_pairs{DType::I16, DType::I16, DType::I32, 2,
                                  {"x86_64"}, 2,          false,      dot_step};
/// `vdpbf16ps`.
const MicrokernelType bfloat16_pairs{DType::BF16,    DType::BF16, DType::F32, 2,
                                     {"avx512bf16"}, 1,           false,      dot_step};

/// Whether `x` is a byte, or as small.
bool is_code(Value x) {
  while (x->is(prim::broadcast) || x->is(prim::cast(DType::I16))) x = x->operands[0];
  if (x.dtype() == DType::I16 && x->is(prim::constant) && x->constant.size() == 1)
    return std::abs(x->constant.load().values<int16_t>()[0]) < 256;
  return x.dtype() == DType::U8 || x.dtype() == DType::I8;
}

/// A block of K then has sums that an int32 holds.
bool is_cast_from_codes(Value operand) {
  if (!operand->is(prim::cast(DType::F32))) return false;
  const Value x = operand->operands[0];
  const bool is_centred = x.dtype() == DType::I16 && elementwise_op(*x) == Op::Sub;
  return is_centred ? std::ranges::all_of(x->operands, is_code) : is_code(x);
}

void prefetch(KernelBuilder& b, Value operand, const Dim& length,
              const std::function<Dims(int64_t)>& index) {
  constexpr int64_t widest_head = 128;
  if (!length.is_constant() || length.value() > widest_head) return;
  const Value x = main_operand(operand);
  for (int64_t i = 0; i < length.value(); i += per_line(x.dtype())) {
    if (const std::optional<Location> at = b.locate(x, index(i)))
      b.prefetch(b.offset(at->buffer, at->address));
  }
}

}  // namespace

HeadMatmul plan_head_matmul(const Cpu& target, const Numerics& numerics, Value anchor, bool pads) {
  Gemm gemm(anchor);
  const auto suits = [&](const MicrokernelType& type) {
    return runs_on(type, target) && (pads || gemm.k % type.kr == 0);
  };
  if (anchor->is(prim::matmul) && suits(int16_pairs) &&
      std::ranges::all_of(gemm.operands, is_cast_from_codes)) {
    for (Value& x : gemm.operands) x = x->operands[0];
    return {gemm, best_microkernel(target, int16_pairs, gemm.n)};
  }
  if (suits(bfloat16_pairs) && numerics.rounds_attention)
    return {gemm, best_microkernel(target, bfloat16_pairs, gemm.n)};
  return {gemm, best_microkernel(target, f32_microkernel, gemm.n)};
}

void prefetch_query(KernelBuilder& b, const Gemm& first, const Dims& item, const Dim& number) {
  const Dim key = b.let(min(number, first.n - 1), first.n);
  prefetch(b, first.input(), first.k, [&](int64_t i) { return first.point(item, number, i); });
  prefetch(b, first.weights(), first.k,
           [&](int64_t i) { return first.weight_index(item, i, key); });
}

void prefetch_value(KernelBuilder& b, const Gemm& second, const Dims& item, const Dim& number) {
  const Dim key = b.let(min(number, second.k - 1), second.k);
  prefetch(b, second.weights(), second.n,
           [&](int64_t i) { return second.weight_index(item, key, i); });
}

}  // namespace trivet::cpu
