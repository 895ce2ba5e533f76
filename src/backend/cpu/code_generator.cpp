#include "backend/cpu/code_generator.h"

#include "platform/shared_library.h"

namespace trivet::cpu {
namespace {

const CodeGenerator* open_module() try {
  // It is never closed, since another thread may still compile as the process ends.
  static const auto* const module = new SharedLibrary(
      file_of_code(reinterpret_cast<void*>(&open_module)).replace_filename("libtrivet_llvm.so"));
  void* entry = module->find("trivet_code_generator");
  require<DeviceError>(entry != nullptr, "libtrivet_llvm.so is not Trivet's");
  return reinterpret_cast<const CodeGenerator* (*)()>(entry)();
} catch (const DeviceError& error) {
  fail<DeviceError>("compiling for a CPU needs LLVM 22 (on Debian: apt-get install libllvm22): {}",
                    error.what());
}

}  // namespace

const CodeGenerator& code_generator() {
  static const CodeGenerator* const generator = open_module();
  return *generator;
}

}  // namespace trivet::cpu
