#include "backend/cpu/gemm/head_matmul.h"

#include <algorithm>

#include "backend/cpu/gemm/microkernels/integer.h"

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

}  // namespace

HeadMatmul plan_head_matmul(const Cpu& target, const Numerics& numerics, Value anchor, bool pads) {
  Gemm gemm(anchor);
  const auto suits = [&](const MicrokernelType& type) {
    return runs_on(type, target) && (pads || gemm.k % type.kr == 0);
  };
  if (suits(int16_pairs) && std::ranges::all_of(gemm.operands, is_cast_from_codes)) {
    for (Value& x : gemm.operands) x = x->operands[0];
    return {gemm, best_microkernel(target, int16_pairs, gemm.n)};
  }
  if (suits(bfloat16_pairs) && numerics.rounds_attention)
    return {gemm, best_microkernel(target, bfloat16_pairs, gemm.n)};
  return {gemm, choose_microkernel(target, *anchor)};
}

}  // namespace trivet::cpu
