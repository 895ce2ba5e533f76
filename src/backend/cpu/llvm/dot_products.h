// The loop IR's `Dot`, in the best instructions that a target has for it.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "ir/loop/ir.h"
#include "target/cpu.h"

namespace trivet::cpu {

/// `args` are the statement's.
llvm::Value* emit_dot(llvm::IRBuilder<>& b, const loop::Stmt& dot,
                      llvm::ArrayRef<llvm::Value*> args, const Cpu& target);

}  // namespace trivet::cpu
