#pragma once

#include "ir/loop/ir.h"
#include "target/cpu.h"

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace trivet::cpu {

/// Adds the kernel to the module, as a KernelFunction. Variables are left as stack slots.
llvm::Function* emit_function(const loop::Kernel& kernel, llvm::Module& module, const Cpu& target);

}  // namespace trivet::cpu
