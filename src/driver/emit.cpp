#include "driver/emit.h"

#include <algorithm>
#include <array>

#include "driver/backends.h"
#include "driver/calibrate.h"
#include "driver/pipeline.h"
#include "driver/program/assemble.h"
#include "driver/program/listing.h"
#include "driver/source.h"
#include "io/source_files.h"
#include "ir/graph/text.h"

namespace trivet {
namespace {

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
  const Backends backends = make_backends(options);
  require<InputError>(backends.size() == 1, "cannot emit {} for several targets at once: name one",
                      quote(stage));
  const Backend& backend = *backends.front();
  const std::array<std::string_view, 6> stages{"graph", "fused",  "loops", backend.language(),
                                               "asm",   "program"};
  require<InputError>(std::ranges::count(stages, stage) > 0,
                      "cannot emit {} for the target {}: the stages are {}", quote(stage),
                      quote(options.target), fmt::join(stages, ", "));
  const Scheduled scheduled = run_pipeline(calibrate(read_source(source, options), options),
                                           backend, Settings::of(options));
  WeightLayout weights;
  if (stage == "graph") return to_text(scheduled.graph);
  if (stage == "program") return to_text(assemble(scheduled, weights));
  if (stage == "fused") return groups_text(scheduled);
  if (stage == backend.language()) return backend.source(scheduled.kernels);
  std::string text;
  for (const GroupKernel& kernel : scheduled.kernels)
    text += stage == "loops" ? to_text(kernel.kernel) : backend.assembly(kernel.kernel);
  return text;
}

}  // namespace

std::string emit(const std::string& source, const CompileOptions& options,
                 const std::string& stage) {
  return watching_sources([&] { return stage_text(source, options, stage); });
}

}  // namespace trivet
