// From the loop IR to machine code. The implementation is a module of its own, and is all that
// needs LLVM.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/loop/ir.h"
#include "target/cpu.h"

namespace trivet::cpu {

enum class CodeForm : uint8_t { LlvmText, Assembly, Object };

/// Any thread may call any of these at any time.
class CodeGenerator {
 public:
  virtual ~CodeGenerator() = default;

  virtual std::string compile(const loop::Kernel& kernel, const Cpu& target,
                              CodeForm form) const = 0;

  /// Makes a shared object. Refuses code that needs a function outside `kernel_imports`.
  virtual std::string link(const std::vector<std::string>& objects) const = 0;

  /// The features of the CPU that LLVM knows by this name.
  virtual std::optional<std::vector<std::string>> cpu_features(const std::string& name) const = 0;

  /// Takes LLVM's code out of this process's memory, until it runs again.
  virtual void evict() const = 0;
};

/// Opens the module at the first call. Throws DeviceError if it or LLVM is missing.
const CodeGenerator& code_generator();

}  // namespace trivet::cpu
