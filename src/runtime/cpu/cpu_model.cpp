#include "runtime/cpu/cpu_model.h"

#include "platform/cpu.h"
#include "runtime/exec/variants.h"
#include "support/error.h"
#include "support/join.h"

namespace trivet::runtime {
namespace {

std::vector<std::string> missing_features(const Variant& variant) {
  return host_lacks(variant.architecture, variant.features);
}

/// Names this CPU, and what each variant needs that it lacks.
[[noreturn]] void refuse_cpu(const std::vector<Variant>& variants) {
  std::vector<std::string> needs;
  for (const Variant& variant : variants) {
    const std::vector<std::string>& lacked = default_device(variant.architecture).is_host()
                                                 ? missing_features(variant)
                                                 : variant.features;
    needs.push_back(
        fmt::format("for {} and needs {}", quote(variant.target), join_texts(lacked, ", ")));
  }
  fail<DeviceError>(
      "the model was compiled {}, which this CPU lacks: it is {}. Compile the model again for this "
      "machine",
      join_texts(needs, "; or "), host_name());
}

bool can_run(Device /*device*/, const Variant& variant, std::span<const std::byte> /*code*/) {
  return missing_features(variant).empty();
}

std::unique_ptr<const LoadedModel> load(const Executable& executable) {
  return std::make_unique<CpuModel>(executable);
}

}  // namespace

const DeviceRuntime cpu_runtime{cache_line, can_run, load};

CpuModel::CpuModel(const Executable& executable) : weights(executable.weights().data()) {
  if (!missing_features(executable.variant()).empty()) refuse_cpu(executable.all_variants());
  for (const std::string& name : executable.program().kernels) {
    if (!code) code.emplace(executable.code());
    void* address = code->find(name.c_str());
    if (address == nullptr) fail("the artifact's machine code lacks the kernel {}", quote(name));
    kernels.push_back(reinterpret_cast<KernelFunction>(address));
  }
}

}  // namespace trivet::runtime
