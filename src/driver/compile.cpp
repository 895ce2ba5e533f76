#include "driver/compile.h"

#include "backend/cpu/code_generator.h"
#include "backend/cuda/codegen/nvrtc.h"
#include "driver/cache.h"
#include "driver/program/assemble.h"
#include "driver/program/merge.h"
#include "driver/resolve_target.h"
#include "driver/source.h"
#include "io/source_files.h"
#include "ir/graph/rewrite.h"
#include "platform/denormals.h"
#include "platform/thread_pool.h"
#include "runtime/model.h"
#include "support/interrupt.h"
#include "support/log.h"

namespace trivet {
namespace {

using Code = std::vector<std::byte>;

Code cuda_code(const Lowered& lowered, const Gpu& gpu) {
  cuda::Code code(lowered.kernels.size());
  parallel_for(std::ssize(code),
               [&](int64_t i) { code[i] = cuda::compile(lowered.kernels[i].kernel, gpu); });
  return encode_cuda_code(code);
}

Code cpu_code(const Lowered& lowered, const Target& target) {
  const cpu::CodeGenerator& generator = cpu::code_generator();
  std::vector<std::string> objects(lowered.kernels.size());
  parallel_for(std::ssize(objects), [&](int64_t i) {
    const loop::Kernel& kernel = lowered.kernels[i].kernel;
    objects[i] = generator.compile(kernel, target, cpu::CodeForm::Object);
    if (debugging(Debug::Code))
      debug_print(generator.compile(kernel, target, cpu::CodeForm::Assembly));
  });
  const std::string linked = generator.link(objects);
  const std::span bytes = std::as_bytes(std::span(linked));
  return {bytes.begin(), bytes.end()};
}

Code generate_code(const Lowered& lowered, const Target& target) {
  const StageTimer timer("machine code");
  return target.gpu ? cuda_code(lowered, *target.gpu) : cpu_code(lowered, target);
}

SharedBytes compile_for(Graph graph, const std::vector<Target>& targets, const Settings& settings) {
  std::vector<SharedBytes> artifacts;
  const auto add = [&](Graph own, const Target& target) {
    artifacts.push_back(make_artifact(lower(std::move(own), target, settings), target));
  };
  for (size_t i = 0; i + 1 < targets.size(); ++i) add(remove_dead_nodes(graph), targets[i]);
  add(std::move(graph), targets.back());
  return merge_artifacts(artifacts);
}

template <class Source>
Graph timed_import(const Source& source, const CompileOptions& options) {
  const StageTimer timer("import");
  const Interruptible interruptible(options.poll);
  return read_source(source, options);
}

}  // namespace

SharedBytes make_artifact(const Lowered& lowered, const Target& target) {
  Assembly assembly = assemble(lowered);
  const Variant variant{target.name, target.architecture, target.features,
                        std::move(assembly.program)};
  const Code code = generate_code(lowered, target);
  const StageTimer timer("weights");
  return build_artifact({{variant, code, assembly.weight_bytes}}, [&](std::byte* weights) {
    parallel_for(std::ssize(assembly.weights), [&](int64_t i) {
      const auto& [offset, constant] = assembly.weights[i];
      constant.write(weights + offset);
    });
  });
}

Model compile(Graph graph, const CompileOptions& options) {
  const Interruptible interruptible(options.poll);
  const KeepDenormals keep;
  const std::vector<Target> targets = resolve_targets(options);
  const CacheEntry entry(graph, targets, options);
  std::optional<SharedBytes> artifact = entry.find();
  if (!artifact) {
    artifact = compile_for(std::move(graph), targets, Settings::of(options));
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
