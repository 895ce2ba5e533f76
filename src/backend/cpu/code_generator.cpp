#include "backend/cpu/code_generator.h"

#include "platform/shared_library.h"

namespace trivet::cpu {
namespace {

const CodeGenerator* open_module() try {
  const auto* module = new SharedLibrary(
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

Target resolve_target(const std::string& name) {
  if (const std::optional<Target> known = find_target(name)) return *known;
  require<DeviceError>(name != "cpu", "this CPU has neither SSE4.2 nor NEON");
  if (name.starts_with("cpu:")) {
    const std::string model = name.substr(4);
    const auto features = code_generator().cpu_features(model);
    if (std::optional<Target> target = features ? best_target(*features) : std::nullopt) {
      target->name = name;
      target->llvm_tuning = model;
      return *target;
    }
  }
  fail<InputError>(
      "unknown target {}: use \"cpu\", \"cpu:sse\", \"cpu:avx2\", \"cpu:avx512\", \"cpu:neon\", "
      "\"cpu:\" and LLVM's name for a CPU that has SSE4.2 or NEON, or \"cuda\"",
      quote(name));
}

}  // namespace trivet::cpu
