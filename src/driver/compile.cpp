#include "driver/compile.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "driver/backends.h"
#include "driver/cache.h"
#include "driver/calibrate.h"
#include "driver/program/assemble.h"
#include "driver/program/merge.h"
#include "driver/source.h"
#include "io/source_files.h"
#include "ir/graph/rewrite.h"
#include "platform/denormals.h"
#include "platform/pages.h"
#include "platform/thread_pool.h"
#include "runtime/model.h"
#include "support/interrupt.h"

namespace trivet {
namespace {

/// Beside writing this many, it costs little to give memory back that must later be faulted in.
constexpr int64_t many_bytes = 64 << 20;

std::vector<std::byte> generate_code(const Scheduled& scheduled, const Backend& backend) {
  const StageTimer timer("machine code");
  return backend.generate_code(scheduled.kernels);
}

SharedBytes compile_for(Graph graph, const Backends& backends, const Settings& settings) {
  std::vector<SharedBytes> artifacts;
  const auto add = [&](Graph own, const Backend& backend) {
    // By itself, since an argument lives to the end of its statement, and this one holds weights.
    std::vector<Scheduled> entries = run_pipelines(std::move(own), backend, settings);
    artifacts.push_back(make_artifact(std::move(entries), backend));
  };
  for (size_t i = 0; i + 1 < backends.size(); ++i) add(remove_dead_nodes(graph), *backends[i]);
  add(std::move(graph), *backends.back());
  SharedBytes merged = merge_artifacts(artifacts);
  if (std::ssize(merged.bytes) >= many_bytes) trim_heap();
  return merged;
}

/// Large ones go first, while there is still room for the copies that they are made by way of. The
/// others go in order, since one byte that is written makes a whole huge page take memory.
void write_and_free(std::vector<std::pair<int64_t, Constant>> weights, std::byte* to) {
  constexpr int64_t large = 8 << 20;
  const auto rank = [](const auto& x) { return std::pair(-(x.second.bytes() / large), x.first); };
  std::ranges::sort(weights, {}, rank);
  const auto trim = make_trimmer();
  parallel_for(std::ssize(weights), [&](int64_t i) {
    const int64_t bytes = weights[i].second.bytes();
    std::exchange(weights[i].second, {}).write(to + weights[i].first);
    trim(bytes);
  });
}

template <class Source>
Graph timed_import(const Source& source, const CompileOptions& options) {
  const StageTimer timer("import");
  const Interruptible interruptible(options.poll);
  return read_source(source, options);
}

}  // namespace

SharedBytes make_artifact(std::vector<Scheduled> entries, const Backend& backend) {
  const Target& target = backend.target();
  WeightLayout layout;
  std::deque<std::pair<Variant, std::vector<std::byte>>> made;
  std::vector<ArtifactPart> parts;
  for (const Scheduled& scheduled : entries) {
    Variant variant{target.name, target.architecture, target.features, assemble(scheduled, layout)};
    if (!scheduled.entry.empty()) variant.entry = scheduled.entry;
    const auto& [own, code] =
        made.emplace_back(std::move(variant), generate_code(scheduled, backend));
    parts.push_back({own, code, layout.bytes});
  }
  const StageTimer timer("weights");
  const auto metadata = entries.front().graph.origin.metadata;
  entries.clear();  // The layout is then all that holds the weights.
  if (layout.bytes >= many_bytes) backend.evict_compiler();
  const auto write = [&](std::byte* to) { write_and_free(std::move(layout.weights), to); };
  return metadata ? build_artifact(parts, write, *metadata) : build_artifact(parts, write);
}

Model compile(Graph graph, const CompileOptions& options) {
  const Interruptible interruptible(options.poll);
  const KeepDenormals keep;
  const Backends backends = make_backends(options, graph);
  graph = calibrate(std::move(graph), options);
  const CacheEntry entry(graph, backends, options);
  std::optional<SharedBytes> artifact = entry.find();
  if (!artifact) {
    artifact = compile_for(std::move(graph), backends, Settings::of(options));
    check_sources();  // The key was made from them.
    entry.keep(*artifact);
  }
  return open_artifact(*artifact, {options.executor, options.device});
}

Model compile(const std::string& source, const CompileOptions& options) {
  return watching_sources([&] { return compile(timed_import(source, options), options); });
}

Model compile(std::span<const std::byte> source, const CompileOptions& options) {
  return compile(timed_import(source, options), options);
}

std::string version() { return TRIVET_VERSION; }

}  // namespace trivet
