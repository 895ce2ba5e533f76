#include "driver/emit.h"

#include <algorithm>
#include <array>

#include "backend/cpu/code_generator.h"
#include "driver/assemble.h"
#include "driver/source.h"
#include "graph/text.h"

namespace trivet {
namespace {

constexpr std::array<std::string_view, 6> stages{"graph", "fused", "loops",
                                                 "llvm",  "asm",   "program"};

std::string kernel_text(const loop::Kernel& kernel, const Target& target,
                        const std::string& stage) {
  if (stage == "loops") return to_text(kernel);
  return cpu::code_generator().compile(
      kernel, target, stage == "llvm" ? cpu::CodeForm::LlvmText : cpu::CodeForm::Assembly);
}

std::string groups_text(const Schedule& schedule) {
  std::string text;
  for (const Group& group : schedule.groups) text += to_text(group);
  for (const auto& [id, regions] : schedule.regions) {
    for (const Schedule& region : regions) {
      text += fmt::format("region of v{} {{\n{}}}\n", id, groups_text(region));
    }
  }
  return text;
}

}  // namespace

std::string emit(const std::string& source, const CompileOptions& options,
                 const std::string& stage) {
  require<InputError>(std::ranges::count(stages, stage) > 0, "cannot emit {}: the stages are {}",
                      quote(stage), fmt::join(stages, ", "));
  const Target target = cpu::resolve_target(options.target);
  const Lowered lowered = lower(read_source(source, options), target, Settings::of(options));
  if (stage == "graph") return to_text(lowered.graph);
  if (stage == "program") return to_text(assemble(lowered).program);
  if (stage == "fused") return groups_text(lowered);
  std::string text;
  for (const GroupKernel& kernel : lowered.kernels)
    text += kernel_text(kernel.kernel, target, stage);
  return text;
}

}  // namespace trivet
