// The loop IR's arithmetic in LLVM's instructions, with the meaning that `trivet::compute` gives
// it.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "ir/loop/ir.h"
#include "target/cpu.h"

namespace trivet::cpu {

/// A bool is one bit here, and a byte in memory. A 16-bit float is an integer.
llvm::Type* llvm_type(llvm::LLVMContext& context, const loop::Type& type);

llvm::Constant* emit_constant(llvm::Type* type, const Scalar& value);

/// `element` is the type of the last operand.
llvm::Value* emit_operation(llvm::IRBuilder<>& b, Op op, DType element,
                            llvm::ArrayRef<llvm::Value*> args);

llvm::Value* emit_conversion(llvm::IRBuilder<>& b, llvm::Value* x, DType from, const loop::Type& to,
                             const Cpu& target);

}  // namespace trivet::cpu
