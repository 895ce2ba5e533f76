#include "runtime/model.h"

#include <algorithm>

#include "platform/file.h"
#include "platform/pages.h"
#include "runtime/constants.h"
#include "runtime/exec/inputs.h"
#include "runtime/file_names.h"
#include "runtime/measure/benchmark.h"
#include "runtime/measure/profiler.h"
#include "runtime/model_core.h"
#include "runtime/sample_inputs.h"
#include "runtime/sentence_blocks.h"
#include "support/coerce.h"
#include "support/error.h"

namespace trivet {

namespace {

/// Watching a mapped file adds two system calls to each run, which a smaller model would feel.
constexpr size_t largest_copied_file = 4 << 20;

/// Runs a model again and again, to measure it. That uses up no runs of a seed. A state goes on
/// from one run to the next, unless that would change the work: then each is a stream's first.
class Trials {
 public:
  Trials(const Model::Core& core, const RunOptions& options) : core_(core), options_(options) {}

  /// Calls `before` with the run, which it may change, and `after` with what that leaves.
  using Visit = std::function<void(runtime::Run&)>;
  void run(const std::vector<Tensor>& inputs, const Visit& before = {}, const Visit& after = {}) {
    core_.with_run(options_, &state_, [&](runtime::Run& run) {
      if (before) before(run);
      std::vector<Tensor> outputs = core_.perform(keys_, run, inputs);
      if (after) after(run);
      return outputs;
    });
    is_steady_ ? state_.commit() : state_.rewind();
  }

 private:
  static bool is_replaced(const StateSlot& state) { return state.update == Update::Replace; }

  const Model::Core& core_;
  const RunOptions& options_;
  Model::RandomKeys keys_{0};
  runtime::State state_{core_.program};
  bool is_steady_ = !runtime::has_growing_state(core_.program) &&
                    std::ranges::all_of(core_.program.states, is_replaced);
};

/// Copies to and from the GPU are left out, and so are conversions, which the host would make.
BenchmarkResult benchmark_on_gpu(const Model::Core& core, std::vector<Tensor> inputs,
                                 const BenchmarkOptions& options) {
  double seconds = 0;
  Trials trials(core, options.run);
  const auto run_once = [&] {
    trials.run(inputs, [&](runtime::Run& run) { run.gpu_seconds = &seconds; });
  };
  run_once();  // It checks the inputs.
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto& [name, dtype, shape] = core.inputs[i];
    if (inputs[i].dtype() != dtype) inputs[i] = coerce_input(name, to_device(inputs[i], {}), dtype);
    inputs[i] = to_device(inputs[i], core.executable.device());
  }
  const runtime::LoadedModel& loaded = core.executable.loaded();
  loaded.take_peak_memory();
  BenchmarkResult result = runtime::benchmark(run_once, options, &seconds);
  result.peak_device_memory = loaded.take_peak_memory();
  return result;
}

}  // namespace

Model::Model(std::shared_ptr<const Core> core)
    : core_(std::move(core)), keys_(std::make_shared<RandomKeys>()) {}

const std::vector<TensorInfo>& Model::inputs() const { return core_->inputs; }
const std::vector<TensorInfo>& Model::outputs() const { return core_->outputs; }
const std::vector<TensorInfo>& Model::states() const { return core_->states; }
const std::map<std::string, std::string>& Model::metadata() const {
  return core_->executable.metadata();
}

Model Model::entry(const std::string& name) const {
  if (name == core_->executable.variant().entry) return *this;
  const auto open = [&] {
    return std::make_shared<const Core>(core_->executable.artifact(), core_->options, core_->file,
                                        name);
  };
  Model other = *this;
  other.core_ = core_->file ? core_->file->reading(open) : open();
  return other;
}

ModelInfo Model::info() const {
  const Variant& variant = core_->executable.variant();
  const auto is_launch = [](const Instruction& it) { return std::holds_alternative<Launch>(it); };
  ModelInfo info{.target = variant.target,
                 .cpu_features = variant.features,
                 .operators = variant.program.operators,
                 .kernels = std::ssize(variant.program.kernels),
                 .launches = std::ranges::count_if(variant.program.instructions, is_launch),
                 .needs_vm = core_->needs_vm,
                 .device = core_->executable.device(),
                 .entry = variant.entry,
                 .entries = core_->executable.entries()};
  for (const auto stretch : core_->executable.own_weights())
    info.weight_bytes += std::ssize(stretch);
  for (const Variant& other : core_->executable.all_variants())
    info.targets.push_back(other.target);
  return info;
}

void Model::prepare() const {
  core_->when_prepared([] { return true; });
}

std::vector<Tensor> Model::run(const std::vector<Tensor>& inputs, const RunOptions& options) const {
  if (!states().empty()) {
    fail<InputError>(
        "the model has state, such as {}, so it runs in a stream: call stream() for one",
        quote(states()[0].name));
  }
  if (auto outputs = runtime::run_in_blocks(*core_, inputs, options)) return *std::move(outputs);
  return core_->with_run(options, nullptr,
                         [&](runtime::Run& run) { return core_->perform(*keys_, run, inputs); });
}

BenchmarkResult Model::benchmark(const std::vector<Tensor>& inputs,
                                 const BenchmarkOptions& options) const {
  if (!core_->executable.device().is_host()) return benchmark_on_gpu(*core_, inputs, options);
  Trials trials(*core_, options.run);
  const auto run_once = [&] {
    if (!runtime::run_in_blocks(*core_, inputs, options.run)) trials.run(inputs);
  };
  return runtime::benchmark(run_once, options);
}

Profile Model::profile(const std::vector<Tensor>& inputs, const RunOptions& options) const {
  Trials trials(*core_, options);
  Profile found = runtime::profile(core_->executable, [&](runtime::RunLog& log) {
    trials.run(inputs, [&](runtime::Run& run) { run.log = &log; });
  });
  found.target = core_->executable.variant().target;
  found.inputs = core_->inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    found.inputs[i].shape.assign(inputs[i].shape().begin(), inputs[i].shape().end());
  }
  return found;
}

std::vector<Tensor> Model::order_inputs(const NamedTensors& inputs) const {
  return runtime::order_inputs(core_->program, inputs);
}

std::vector<Tensor> Model::sample_inputs(const SizeValues& dims) const {
  return runtime::sample_inputs(core_->program, runtime::symbol_values(core_->program, dims));
}

Cost Model::cost(const SizeValues& dims) const {
  const Program& program = core_->program;
  if (!core_->needs_vm.empty()) {
    Cost cost;
    Trials(*core_, {}).run(sample_inputs(dims), {}, [&](runtime::Run& run) {
      cost = {run.flops, run.workspace.pool.peak_bytes()};
    });
    return cost;
  }
  const runtime::Plan plan =
      runtime::make_plan(program, runtime::symbol_values(program, dims), core_->alignment);
  Cost cost{.arena_bytes = plan.arena_bytes(core_->executable.scratch_pieces(get_num_threads()))};
  for (const runtime::Step& step : plan.steps) {
    require<InputError>(!__builtin_add_overflow(cost.flops, step.flops, &cost.flops),
                        "the sizes are too large: the count of operations overflows 64 bits");
  }
  return cost;
}

NamedTensors Model::constants() const { return runtime::constants(core_->detached(), core_); }

Model Model::with_constants(const NamedTensors& constants) const {
  if (runtime::are_its_own(core_->executable, constants)) return *this;
  Model changed = *this;
  changed.core_ = core_->reopened(runtime::with_constants(core_->detached(), constants));
  return changed;
}

Model Model::without_constants() const {
  Model bare = *this;
  bare.core_ = core_->reopened(runtime::without_constants(core_->executable));
  return bare;
}

Model Model::with_seed(uint64_t seed) const {
  Model seeded = *this;
  seeded.keys_ = std::make_shared<RandomKeys>(seed);
  return seeded;
}

void Model::save(const std::string& path) const {
  check_name_allows_artifact(path);
  write_file(path, bytes());
}

std::span<const std::byte> Model::bytes() const { return core_->detached().bytes(); }

Model open_artifact(SharedBytes artifact, const LoadOptions& options) {
  return Model(std::make_shared<const Model::Core>(std::move(artifact), options));
}

Model load(const std::string& path, const LoadOptions& options) {
  const SharedBytes found = map_file(path);
  if (is_artifact(found.bytes)) check_name_allows_artifact(path);
  try {
    if (found.bytes.size() <= largest_copied_file) return open_artifact(read_file(path), options);
    const auto file = std::make_shared<const runtime::MappedArtifact>(path);
    return Model(file->reading([&] {
      return std::make_shared<const Model::Core>(SharedBytes{file->bytes()}, options, file);
    }));
  } catch (const ModelError& error) {
    fail("{}: {}", quote(path), error.what());
  }
}

Model load(std::span<const std::byte> artifact, const LoadOptions& options) {
  return open_artifact(copy_to_pages(artifact), options);
}

}  // namespace trivet
