// Conversions between float32 and the 16-bit floats, which LLVM sees as integers. Left to itself it
// would call a run-time library for most of them.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "support/dtype.h"
#include "target/cpu.h"

namespace trivet::cpu {

/// The float32 that equals the half `x`.
llvm::Value* upcast_half(llvm::IRBuilder<>& b, llvm::Value* x, DType half, const Cpu& target);

/// The half nearest to the float32 `x`.
llvm::Value* downcast_to_half(llvm::IRBuilder<>& b, llvm::Value* x, DType half, const Cpu& target);

/// A float32 that rounds to the same half as the number `x` does. The nearest one may not: it can
/// land on a tie that `x` is only close to.
llvm::Value* round_to_odd(llvm::IRBuilder<>& b, llvm::Value* x, DType from);

}  // namespace trivet::cpu
