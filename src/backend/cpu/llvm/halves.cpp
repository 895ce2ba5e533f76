#include "backend/cpu/llvm/halves.h"

#include <algorithm>

namespace trivet::cpu {
namespace {

using Builder = llvm::IRBuilder<>;
using llvm::Value;

// As the bits of a float32.
constexpr uint32_t infinity = 0x7F800000;
constexpr uint32_t least_normal_f16 = 0x38800000;
constexpr uint32_t f16_bias_gap = (127 - 15) << 23;

/// These instructions keep float16's denormals, even while float32's are flushed.
bool converts_f16(const Cpu& target) { return target.has("neon") || target.has("f16c"); }

llvm::Type* lanes_of(Value* x, llvm::Type* element) {
  return x->getType()->getWithNewType(element);
}
Value* as(Builder& b, Value* x, llvm::Type* element) {
  return b.CreateBitCast(x, lanes_of(x, element));
}
Value* integer(Value* like, uint64_t value) {
  return llvm::ConstantInt::get(like->getType(), value);
}
Value* below(Builder& b, Value* x, uint64_t limit) { return b.CreateICmpSLT(x, integer(x, limit)); }

/// `bits >> count`, to the nearest, and ties to even.
Value* shift_rounding(Builder& b, Value* bits, int count) {
  Value* odd = b.CreateAnd(b.CreateLShr(bits, count), 1);
  Value* nearly_half = integer(bits, (1U << (count - 1)) - 1);
  return b.CreateLShr(b.CreateAdd(b.CreateAdd(bits, nearly_half), odd), count);
}

/// Clears the low `count` bits, and sets the next if any of them was set.
Value* make_sticky(Builder& b, Value* bits, int count) {
  const uint64_t low = (uint64_t{1} << count) - 1;
  Value* carried = b.CreateAdd(b.CreateAnd(bits, low), integer(bits, low));
  return b.CreateAnd(b.CreateOr(bits, carried), ~low);
}

// These three take and give bits, in 32-bit lanes.

Value* f16_to_f32(Builder& b, Value* bits) {
  Value* size = b.CreateAnd(bits, 0x7FFF);
  Value* normal = b.CreateAdd(b.CreateShl(size, 13), integer(bits, f16_bias_gap));
  Value* steps = b.CreateSIToFP(size, lanes_of(bits, b.getFloatTy()));
  Value* denormal = b.CreateFMul(steps, llvm::ConstantFP::get(steps->getType(), 0x1p-24));
  Value* finite = b.CreateSelect(below(b, size, 0x400), as(b, denormal, b.getInt32Ty()), normal);
  Value* wide = b.CreateSelect(below(b, size, 0x7C00), finite, b.CreateOr(normal, infinity));
  return b.CreateOr(wide, b.CreateShl(b.CreateAnd(bits, 0x8000), 16));
}

Value* f32_to_f16(Builder& b, Value* bits) {
  Value* size = b.CreateAnd(bits, 0x7FFFFFFF);
  Value* rounded = shift_rounding(b, b.CreateSub(size, integer(bits, f16_bias_gap)), 13);
  Value* normal = b.CreateBinaryIntrinsic(llvm::Intrinsic::umin, rounded, integer(bits, 0x7C00));
  // The last place of 0.5 is 2^-24, so adding that leaves a denormal's steps in the low bits.
  Value* real = as(b, size, b.getFloatTy());
  Value* sum = b.CreateFAdd(real, llvm::ConstantFP::get(real->getType(), 0.5));
  Value* denormal = b.CreateAnd(as(b, sum, b.getInt32Ty()), 0x7FF);
  Value* number = b.CreateSelect(below(b, size, least_normal_f16), denormal, normal);
  Value* narrow = b.CreateSelect(below(b, size, infinity + 1), number, integer(bits, 0x7E00));
  return b.CreateOr(narrow, b.CreateAnd(b.CreateLShr(bits, 16), 0x8000));
}

Value* f32_to_bf16(Builder& b, Value* bits) {
  Value* is_number = below(b, b.CreateAnd(bits, 0x7FFFFFFF), infinity + 1);
  Value* quiet_nan = b.CreateOr(b.CreateLShr(bits, 16), 0x40);
  return b.CreateSelect(is_number, shift_rounding(b, bits, 16), quiet_nan);
}

/// Exact below 2^53, and rounded to odd beyond.
Value* integer_to_f64(Builder& b, Value* x, DType from) {
  const bool sign = is_signed(from);
  if (size_of(from) == 8) {
    Value* size = sign ? b.CreateBinaryIntrinsic(llvm::Intrinsic::abs, x, b.getFalse()) : x;
    x = b.CreateSelect(b.CreateICmpULT(size, integer(x, 1ULL << 53)), x, make_sticky(b, x, 11));
  }
  llvm::Type* type = lanes_of(x, b.getDoubleTy());
  return sign ? b.CreateSIToFP(x, type) : b.CreateUIToFP(x, type);
}

}  // namespace

Value* upcast_half(Builder& b, Value* x, DType half, const Cpu& target) {
  if (half == DType::F16 && converts_f16(target)) {
    return b.CreateFPExt(as(b, x, b.getHalfTy()), lanes_of(x, b.getFloatTy()));
  }
  Value* bits = b.CreateZExt(x, lanes_of(x, b.getInt32Ty()));
  return as(b, half == DType::F16 ? f16_to_f32(b, bits) : b.CreateShl(bits, 16), b.getFloatTy());
}

Value* downcast_to_half(Builder& b, Value* x, DType half, const Cpu& target) {
  if (half == DType::F16 && converts_f16(target)) {
    return as(b, b.CreateFPTrunc(x, lanes_of(x, b.getHalfTy())), b.getInt16Ty());
  }
  Value* bits = as(b, x, b.getInt32Ty());
  return b.CreateTrunc(half == DType::F16 ? f32_to_f16(b, bits) : f32_to_bf16(b, bits),
                       lanes_of(x, b.getInt16Ty()));
}

Value* round_to_odd(Builder& b, Value* x, DType from) {
  Value* wide = from == DType::F64 ? x : integer_to_f64(b, x, from);
  Value* cut = make_sticky(b, as(b, wide, b.getInt64Ty()), 52 - 23);
  return b.CreateFPTrunc(as(b, cut, b.getDoubleTy()), lanes_of(x, b.getFloatTy()));
}

}  // namespace trivet::cpu
