#include "backend/cpu/llvm/operations.h"

#include <llvm/IR/Module.h>

#include <cmath>

#include "backend/cpu/llvm/halves.h"

namespace trivet::cpu {
namespace {

using Builder = llvm::IRBuilder<>;
namespace intrinsic = llvm::Intrinsic;

/// Calls libm's function of one double for each lane.
llvm::Value* call_libm(Builder& b, const char* name, llvm::Value* x) {
  const llvm::FunctionCallee function =
      b.GetInsertBlock()->getModule()->getOrInsertFunction(name, b.getDoubleTy(), b.getDoubleTy());
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(x->getType());
  if (vector == nullptr) return b.CreateCall(function, {x});
  for (unsigned i = 0; i < vector->getNumElements(); ++i) {
    x = b.CreateInsertElement(x, b.CreateCall(function, {b.CreateExtractElement(x, i)}), i);
  }
  return x;
}

/// `y` where it wins or is a NaN. With a constant `y`, this is x86's single min or max instruction.
llvm::Value* extreme(Builder& b, llvm::Value* wins, llvm::Value* x, llvm::Value* y) {
  llvm::Value* chosen = b.CreateSelect(wins, y, x);
  return b.CreateSelect(b.CreateFCmpUNO(y, y), y, chosen);
}

/// Where both operands of a division have a lane of 0, as masked loads do, LLVM takes the result's
/// to be 0 too, and drops the blend that would have hidden its NaN. The fence costs no instruction.
llvm::Value* opaque(Builder& b, llvm::Value* x) { return b.CreateArithmeticFence(x, x->getType()); }

llvm::Value* float_operation(Builder& b, Op op, llvm::Value* x, llvm::Value* y) {
  switch (op) {
    case Op::Neg: return b.CreateFNeg(x);
    case Op::Abs: return b.CreateUnaryIntrinsic(intrinsic::fabs, x);
    case Op::Sqrt: return b.CreateUnaryIntrinsic(intrinsic::sqrt, x);
    case Op::Floor: return b.CreateUnaryIntrinsic(intrinsic::floor, x);
    case Op::Ceil: return b.CreateUnaryIntrinsic(intrinsic::ceil, x);
    case Op::Round: return b.CreateUnaryIntrinsic(intrinsic::roundeven, x);
    // For float32, these never get here: see backend/math.h.
    case Op::Exp: return call_libm(b, "exp", x);
    case Op::Log: return call_libm(b, "log", x);
    case Op::Erf: return call_libm(b, "erf", x);
    case Op::Tanh: return call_libm(b, "tanh", x);
    case Op::Sin: return call_libm(b, "sin", x);
    case Op::Cos: return call_libm(b, "cos", x);
    case Op::Atan: return call_libm(b, "atan", x);
    case Op::Add: return b.CreateFAdd(x, y);
    case Op::Sub: return b.CreateFSub(x, y);
    case Op::Mul: return b.CreateFMul(x, y);
    case Op::Div: return opaque(b, b.CreateFDiv(x, y));
    case Op::Rem: return opaque(b, b.CreateFRem(x, y));
    case Op::Pow: return b.CreateBinaryIntrinsic(intrinsic::pow, x, y);
    case Op::Min: return extreme(b, b.CreateFCmpOLT(y, x), x, y);
    case Op::Max: return extreme(b, b.CreateFCmpOGT(y, x), x, y);
    case Op::Equal: return b.CreateFCmpOEQ(x, y);
    case Op::Less: return b.CreateFCmpOLT(x, y);
    case Op::LessEqual: return b.CreateFCmpOLE(x, y);
    default: bug("not an operation on floats");
  }
}

/// The machine traps on a divisor of 0, and on the lowest number over -1. Neither reaches it.
llvm::Value* divide(Builder& b, Op op, bool sign, llvm::Value* x, llvm::Value* y) {
  llvm::Value* zero = llvm::Constant::getNullValue(y->getType());
  llvm::Value* by_zero = b.CreateICmpEQ(y, zero);
  llvm::Value* by_minus_one = sign
                                  ? b.CreateICmpEQ(y, llvm::Constant::getAllOnesValue(y->getType()))
                                  : llvm::Constant::getNullValue(by_zero->getType());
  y = b.CreateSelect(b.CreateOr(by_zero, by_minus_one), llvm::ConstantInt::get(y->getType(), 1), y);
  if (op == Op::Rem) return sign ? b.CreateSRem(x, y) : b.CreateURem(x, y);
  llvm::Value* quotient =
      sign ? b.CreateSelect(by_minus_one, b.CreateNeg(x), b.CreateSDiv(x, y)) : b.CreateUDiv(x, y);
  return b.CreateSelect(by_zero, zero, quotient);
}

/// LLVM leaves a shift by the width or more undefined.
llvm::Value* shift(Builder& b, Op op, bool sign, llvm::Value* x, llvm::Value* y) {
  llvm::Value* most = llvm::ConstantInt::get(y->getType(), y->getType()->getScalarSizeInBits() - 1);
  llvm::Value* fits = b.CreateICmpULE(y, most);
  if (op == Op::ShiftRight && sign) return b.CreateAShr(x, b.CreateSelect(fits, y, most));
  llvm::Value* shifted = op == Op::ShiftLeft ? b.CreateShl(x, y) : b.CreateLShr(x, y);
  return b.CreateSelect(fits, shifted, llvm::Constant::getNullValue(x->getType()));
}

llvm::Value* integer_operation(Builder& b, Op op, bool sign, llvm::Value* x, llvm::Value* y) {
  switch (op) {
    case Op::Neg: return b.CreateNeg(x);
    case Op::Abs: return sign ? b.CreateBinaryIntrinsic(intrinsic::abs, x, b.getFalse()) : x;
    case Op::Not: return b.CreateNot(x);
    case Op::Add: return b.CreateAdd(x, y);
    case Op::Sub: return b.CreateSub(x, y);
    case Op::Mul: return b.CreateMul(x, y);
    case Op::Div:
    case Op::Rem: return divide(b, op, sign, x, y);
    case Op::Min: return b.CreateBinaryIntrinsic(sign ? intrinsic::smin : intrinsic::umin, x, y);
    case Op::Max: return b.CreateBinaryIntrinsic(sign ? intrinsic::smax : intrinsic::umax, x, y);
    case Op::And: return b.CreateAnd(x, y);
    case Op::Or: return b.CreateOr(x, y);
    case Op::Xor: return b.CreateXor(x, y);
    case Op::ShiftLeft:
    case Op::ShiftRight: return shift(b, op, sign, x, y);
    case Op::Equal: return b.CreateICmpEQ(x, y);
    case Op::Less: return sign ? b.CreateICmpSLT(x, y) : b.CreateICmpULT(x, y);
    case Op::LessEqual: return sign ? b.CreateICmpSLE(x, y) : b.CreateICmpULE(x, y);
    default: bug("not an operation on integers");
  }
}

/// LLVM has intrinsics for this, but for x86 it converts their vectors one lane at a time.
llvm::Value* saturate_to_integer(Builder& b, llvm::Value* x, llvm::Type* type, bool is_signed) {
  const unsigned width = type->getScalarSizeInBits();
  // Every float holds the least integer exactly, and the power of two above the greatest.
  const double beyond = std::ldexp(1.0, static_cast<int>(is_signed ? width - 1 : width));
  llvm::Value* least = llvm::ConstantFP::get(x->getType(), is_signed ? -beyond : 0.0);
  llvm::Value* raised = b.CreateSelect(b.CreateFCmpOGT(x, least), x, least);
  llvm::Value* result = nullptr;
  if (width <= 16) {  // Then it holds the greatest too.
    llvm::Value* most = llvm::ConstantFP::get(x->getType(), beyond - 1);
    llvm::Value* held = b.CreateSelect(b.CreateFCmpOLT(raised, most), raised, most);
    result = b.CreateTrunc(b.CreateFPToSI(held, type->getWithNewBitWidth(32)), type);
  } else {
    llvm::Value* whole = is_signed ? b.CreateFPToSI(raised, type) : b.CreateFPToUI(raised, type);
    llvm::Value* greatest = llvm::ConstantInt::get(
        type, is_signed ? llvm::APInt::getSignedMaxValue(width) : llvm::APInt::getMaxValue(width));
    llvm::Value* too_large = b.CreateFCmpOGE(x, llvm::ConstantFP::get(x->getType(), beyond));
    result = b.CreateSelect(too_large, greatest, whole);
  }
  if (!is_signed) return result;  // NaN has become the least value, which is 0 already.
  return b.CreateSelect(b.CreateFCmpUNO(x, x), llvm::Constant::getNullValue(type), result);
}

}  // namespace

llvm::Type* llvm_type(llvm::LLVMContext& context, const loop::Type& type) {
  llvm::Type* scalar =
      llvm::Type::getIntNTy(context, type.element == DType::Bool ? 1 : 8 * size_of(type.element));
  if (type.element == DType::F32) scalar = llvm::Type::getFloatTy(context);
  if (type.element == DType::F64) scalar = llvm::Type::getDoubleTy(context);
  if (type.pointer) scalar = llvm::PointerType::getUnqual(context);
  return type.lanes == 1 ? scalar : llvm::FixedVectorType::get(scalar, type.lanes);
}

llvm::Constant* emit_constant(llvm::Type* type, const Scalar& value) {
  if (is_half(value.dtype)) return emit_constant(type, reinterpret(value, DType::U16));
  if (is_float(value.dtype)) return llvm::ConstantFP::get(type, value.real);
  return llvm::ConstantInt::get(type, value.integer, is_signed(value.dtype));
}

llvm::Value* emit_operation(Builder& b, Op op, DType element, llvm::ArrayRef<llvm::Value*> args) {
  if (op == Op::Select) return b.CreateSelect(args[0], args[1], args[2]);
  if (is_float(element)) return float_operation(b, op, args.front(), args.back());
  return integer_operation(b, op, is_signed(element), args.front(), args.back());
}

llvm::Value* emit_conversion(Builder& b, llvm::Value* x, DType from, const loop::Type& to,
                             const Cpu& target) {
  if (is_half(from))
    return emit_conversion(b, upcast_half(b, x, from, target), DType::F32, to, target);
  if (is_half(to.element)) {
    return downcast_to_half(b, from == DType::F32 ? x : round_to_odd(b, x, from), to.element,
                            target);
  }
  llvm::Type* type = llvm_type(b.getContext(), to);
  if (to.element == DType::Bool) {
    llvm::Value* zero = llvm::Constant::getNullValue(x->getType());
    return is_float(from) ? b.CreateFCmpUNE(x, zero) : b.CreateICmpNE(x, zero);
  }
  if (is_float(from) && is_float(to.element)) return b.CreateFPCast(x, type);
  if (is_float(from)) return saturate_to_integer(b, x, type, is_signed(to.element));
  if (is_float(to.element))
    return is_signed(from) ? b.CreateSIToFP(x, type) : b.CreateUIToFP(x, type);
  return b.CreateIntCast(x, type, is_signed(from));
}

}  // namespace trivet::cpu
