// The entry point of libtrivet_llvm.
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Pass.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/Transforms/Scalar.h>
#include <llvm/Transforms/Utils.h>

#include "backend/cpu/code_generator.h"
#include "backend/cpu/llvm/emit.h"
#include "backend/cpu/llvm/link.h"
#include "platform/shared_library.h"

namespace trivet::cpu {
namespace {

llvm::Triple triple_of(const std::string& architecture) {
  return llvm::Triple(architecture + "-unknown-linux-gnu");
}

const llvm::Target& back_end(const llvm::Triple& triple) {
  std::string error;
  const llvm::Target* found = llvm::TargetRegistry::lookupTarget(triple, error);
  if (found == nullptr) fail<DeviceError>("LLVM cannot compile for {}: {}", triple.str(), error);
  return *found;
}

void describe_target(llvm::Function& function, const Cpu& target) {
  function.addFnAttr("target-cpu", target.llvm_cpu);
  function.addFnAttr("target-features", fmt::format("+{}", fmt::join(target.features, ",+")));
  function.addFnAttr("tune-cpu", target.llvm_tuning == "native"
                                     ? llvm::sys::getHostCPUName()
                                     : llvm::StringRef(target.llvm_tuning));
  // Without these, tuning for Intel's cores would split each 512-bit vector in two.
  function.addFnAttr("prefer-vector-width", "512");
  function.addFnAttr("min-legal-vector-width", "512");
}

/// Leaves out the passes that make a microkernel spill. Their switches are global, so not ours.
class KernelPasses : public llvm::legacy::PassManager {
 public:
  explicit KernelPasses(const llvm::Triple& triple) : is_arm_(triple.isAArch64()) {}

  void add(llvm::Pass* pass) override {
    std::unique_ptr<llvm::Pass> owned(pass);
    // This gives each load of an unrolled tile its own base address, at a third of the speed.
    if (pass->getPassName() == "Loop Strength Reduction") return;
    // On ARM this clusters the loads, which takes more registers than the tile leaves free.
    if (is_arm_ && pass->getPassName() == "Machine Instruction Scheduler") return;
    PassManager::add(owned.release());
  }

 private:
  bool is_arm_;
};

class LlvmGenerator : public CodeGenerator {
 public:
  LlvmGenerator() {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  }

  std::string compile(const loop::Kernel& kernel, const Cpu& target, CodeForm form) const override {
    const llvm::Triple triple = triple_of(target.architecture);
    const std::unique_ptr<llvm::TargetMachine> machine(
        back_end(triple).createTargetMachine(triple, target.llvm_cpu, "", {}, llvm::Reloc::PIC_));
    llvm::LLVMContext context;
    llvm::Module module(kernel.name, context);
    module.setTargetTriple(triple);
    module.setDataLayout(machine->createDataLayout());
    describe_target(*emit_function(kernel, module, target), target);

    llvm::SmallString<0> code;
    llvm::raw_svector_ostream stream(code);
    if (llvm::verifyModule(module, &stream))
      bug("a kernel is not valid LLVM IR: " + std::string(code));
    // The kernel templates have already vectorised, unrolled and hoisted, so little is left to do.
    KernelPasses passes(triple);
    passes.add(llvm::createPromoteMemoryToRegisterPass());
    passes.add(llvm::createEarlyCSEPass());
    passes.add(llvm::createCFGSimplificationPass());
    if (form != CodeForm::LlvmText) {
      const auto type = form == CodeForm::Object ? llvm::CodeGenFileType::ObjectFile
                                                 : llvm::CodeGenFileType::AssemblyFile;
      invariant(!machine->addPassesToEmitFile(passes, stream, nullptr, type),
                "LLVM cannot emit code");
    }
    passes.run(module);
    if (form == CodeForm::LlvmText) module.print(stream, nullptr);
    return std::string(code);
  }

  std::string link(const std::vector<std::string>& objects) const override {
    return link_objects(objects);
  }

  std::optional<std::vector<std::string>> cpu_features(const std::string& name) const override {
    using Info = std::unique_ptr<llvm::MCSubtargetInfo>;
    for (const char* architecture : {"x86_64", "aarch64"}) {
      const llvm::Triple triple = triple_of(architecture);
      // Asking for a name that LLVM does not know would make it print a warning.
      if (!Info(back_end(triple).createMCSubtargetInfo(triple, "", ""))->isCPUStringValid(name))
        continue;
      const Info info(back_end(triple).createMCSubtargetInfo(triple, name, ""));
      std::vector<std::string> features;
      for (const llvm::SubtargetFeatureKV& feature : info->getEnabledProcessorFeatures())
        features.emplace_back(feature.Key);
      return features;
    }
    return std::nullopt;
  }

  void evict() const override { evict_library(reinterpret_cast<void*>(&llvm::verifyModule)); }
};

}  // namespace
}  // namespace trivet::cpu

extern "C" const trivet::cpu::CodeGenerator* trivet_code_generator() {
  static const trivet::cpu::LlvmGenerator generator;
  return &generator;
}
