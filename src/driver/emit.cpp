#include "driver/emit.h"

#include <algorithm>
#include <array>

#include "backend/cpu/code_generator.h"
#include "backend/cuda/codegen/nvrtc.h"
#include "backend/cuda/codegen/source.h"
#include "driver/program/assemble.h"
#include "driver/program/listing.h"
#include "driver/resolve_target.h"
#include "driver/source.h"
#include "io/source_files.h"
#include "ir/graph/text.h"

namespace trivet {
namespace {

std::array<std::string_view, 6> stages_of(const Target& target) {
  return {"graph", "fused", "loops", target.gpu ? "cuda" : "llvm", "asm", "program"};
}

std::string kernel_text(const loop::Kernel& kernel, const Target& target,
                        const std::string& stage) {
  if (stage == "loops") return to_text(kernel);
  if (stage == "cuda") return cuda::source_of(kernel);
  if (target.gpu) return cuda::compile(kernel, *target.gpu).ptx;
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

std::string stage_text(const std::string& source, const CompileOptions& options,
                       const std::string& stage) {
  const std::vector<Target> targets = resolve_targets(options);
  require<InputError>(targets.size() == 1, "cannot emit {} for several targets at once: name one",
                      quote(stage));
  const Target& target = targets.front();
  const std::array stages = stages_of(target);
  require<InputError>(std::ranges::count(stages, stage) > 0,
                      "cannot emit {} for the target {}: the stages are {}", quote(stage),
                      quote(options.target), fmt::join(stages, ", "));
  const Lowered lowered = lower(read_source(source, options), target, Settings::of(options));
  if (stage == "graph") return to_text(lowered.graph);
  if (stage == "program") return to_text(assemble(lowered).program);
  if (stage == "fused") return groups_text(lowered);
  std::string text(stage == "cuda" ? cuda::prelude() : "");
  for (const GroupKernel& kernel : lowered.kernels)
    text += kernel_text(kernel.kernel, target, stage);
  return text;
}

}  // namespace

std::string emit(const std::string& source, const CompileOptions& options,
                 const std::string& stage) {
  return watching_sources([&] { return stage_text(source, options, stage); });
}

}  // namespace trivet
