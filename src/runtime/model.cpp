#include "runtime/model.h"

#include <algorithm>

#include "platform/file.h"
#include "platform/pages.h"
#include "runtime/constants.h"
#include "runtime/exec/graph_executor.h"
#include "runtime/exec/inputs.h"
#include "runtime/exec/signature.h"
#include "runtime/exec/vm.h"
#include "runtime/file_names.h"
#include "runtime/mapped_artifact.h"
#include "runtime/measure/benchmark.h"
#include "runtime/measure/profiler.h"
#include "runtime/random_keys.h"
#include "runtime/sample_inputs.h"
#include "support/coerce.h"
#include "support/error.h"

namespace trivet {

struct Model::State {
  State(SharedBytes artifact, const LoadOptions& options,
        std::shared_ptr<const runtime::MappedArtifact> file = nullptr)
      : file(std::move(file)),
        executable(std::move(artifact), options.device),
        executor(options.executor) {
    require<InputError>(executor != Executor::Graph || needs_vm.empty(),
                        "the graph executor cannot run this model, since {}: use the executor "
                        "\"vm\" or \"auto\"",
                        needs_vm);
    if (!needs_vm.empty()) executor = Executor::VM;
    for (const Port& port : given_inputs(program))
      inputs.push_back(runtime::port_info(program, port));
    for (const Port& port : program.outputs) outputs.push_back(runtime::port_info(program, port));
  }

  /// Another artifact, on the same executor and device.
  std::shared_ptr<const State> reopened(SharedBytes artifact) const {
    return std::make_shared<const State>(std::move(artifact),
                                         LoadOptions{executor, device_name(executable.device())});
  }

  /// For callers that keep the artifact's bytes, or pass them on.
  const runtime::Executable& detached() const {
    if (file) file->detach();
    return executable;
  }

  /// Gives what `use` makes of the prepared executable.
  auto when_prepared(const auto& use) const {
    const auto call = [&] {
      executable.prepare();
      return use();
    };
    // A GPU gets the weights once, so a second call could not mend them.
    if (!executable.device().is_host()) detached();
    return file ? file->reading(call) : call();
  }

  std::shared_ptr<const runtime::MappedArtifact> file;  ///< Null if the artifact is in memory.
  runtime::Executable executable;
  const Program& program = executable.program();
  std::string needs_vm = why_vm_is_needed(program);
  Executor executor;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  int64_t alignment = runtime::runtime_for(executable.device()).alignment;
  mutable runtime::PlanCache plans{alignment};
  mutable runtime::WorkspacePool workspaces;
};

namespace {

/// Watching a mapped file adds two system calls to each run, which a smaller model would feel.
constexpr size_t largest_copied_file = 4 << 20;

/// Calls `use` with a run that has a workspace to itself.
auto with_run(const Model::State& state, const RunOptions& options, const auto& use) {
  return state.when_prepared([&] {
    runtime::WorkspacePool::Lease lease(state.workspaces, state.executable);
    runtime::Run run{state.executable, lease.workspace(), options};
    return use(run);
  });
}

std::vector<Tensor> perform(const Model::State& state, Model::RandomKeys& keys, runtime::Run& run,
                            const std::vector<Tensor>& inputs) {
  const auto execute = [&state](runtime::Run& bound) {
    if (state.executor == Executor::VM) return runtime::run_on_vm(bound);
    return runtime::replay(state.plans.get(state.program, bound.workspace.symbols), bound);
  };
  runtime::check_input_count(state.program, inputs.size());
  if (inputs.size() == state.program.inputs.size())
    return run.engine().perform(run, inputs, execute);
  std::vector<Tensor> with_key = inputs;
  with_key.push_back(to_tensor(keys.next()));
  return run.engine().perform(run, with_key, execute);
}

/// Copies to and from the GPU are left out, and so are conversions, which the host would make.
BenchmarkResult benchmark_on_gpu(const Model::State& state, std::vector<Tensor> inputs,
                                 const BenchmarkOptions& options) {
  double seconds = 0;
  Model::RandomKeys keys;
  const auto run_once = [&] {
    with_run(state, options.run, [&](runtime::Run& run) {
      run.gpu_seconds = &seconds;
      return perform(state, keys, run, inputs);
    });
  };
  run_once();  // It checks the inputs.
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto& [name, dtype, shape] = state.inputs[i];
    if (inputs[i].dtype() != dtype) inputs[i] = coerce_input(name, to_device(inputs[i], {}), dtype);
    inputs[i] = to_device(inputs[i], state.executable.device());
  }
  const runtime::LoadedModel& loaded = state.executable.loaded();
  loaded.take_peak_memory();
  BenchmarkResult result = runtime::benchmark(run_once, options, &seconds);
  result.peak_device_memory = loaded.take_peak_memory();
  return result;
}

}  // namespace

Model::Model(std::shared_ptr<const State> state)
    : state_(std::move(state)), keys_(std::make_shared<RandomKeys>()) {}

const std::vector<TensorInfo>& Model::inputs() const { return state_->inputs; }
const std::vector<TensorInfo>& Model::outputs() const { return state_->outputs; }

ModelInfo Model::info() const {
  const Variant& variant = state_->executable.variant();
  const auto is_launch = [](const Instruction& it) { return std::holds_alternative<Launch>(it); };
  ModelInfo info{.target = variant.target,
                 .cpu_features = variant.features,
                 .operators = variant.program.operators,
                 .kernels = std::ssize(variant.program.kernels),
                 .launches = std::ranges::count_if(variant.program.instructions, is_launch),
                 .needs_vm = state_->needs_vm,
                 .device = state_->executable.device()};
  for (const auto stretch : state_->executable.own_weights())
    info.weight_bytes += std::ssize(stretch);
  for (const Variant& other : state_->executable.all_variants())
    info.targets.push_back(other.target);
  return info;
}

void Model::prepare() const {
  state_->when_prepared([] { return true; });
}

std::vector<Tensor> Model::run(const std::vector<Tensor>& inputs, const RunOptions& options) const {
  return with_run(*state_, options,
                  [&](runtime::Run& run) { return perform(*state_, *keys_, run, inputs); });
}

BenchmarkResult Model::benchmark(const std::vector<Tensor>& inputs,
                                 const BenchmarkOptions& options) const {
  if (!state_->executable.device().is_host()) return benchmark_on_gpu(*state_, inputs, options);
  const Model unseeded(state_);  // Measuring does not use up the runs of a seed.
  return runtime::benchmark([&] { unseeded.run(inputs, options.run); }, options);
}

Profile Model::profile(const std::vector<Tensor>& inputs, const RunOptions& options) const {
  RandomKeys keys;
  Profile found = runtime::profile(state_->executable, [&](runtime::RunLog& log) {
    with_run(*state_, options, [&](runtime::Run& run) {
      run.log = &log;
      return perform(*state_, keys, run, inputs);
    });
  });
  found.target = state_->executable.variant().target;
  found.inputs = state_->inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    found.inputs[i].shape.assign(inputs[i].shape().begin(), inputs[i].shape().end());
  }
  return found;
}

std::vector<Tensor> Model::order_inputs(const NamedTensors& inputs) const {
  return runtime::order_inputs(state_->program, inputs);
}

std::vector<Tensor> Model::sample_inputs(const SizeValues& dims) const {
  return runtime::sample_inputs(state_->program, runtime::symbol_values(state_->program, dims));
}

Cost Model::cost(const SizeValues& dims) const {
  const Program& program = state_->program;
  if (!state_->needs_vm.empty()) {
    return with_run(*state_, {}, [&](runtime::Run& run) {
      RandomKeys keys(0);
      perform(*state_, keys, run, sample_inputs(dims));
      return Cost{run.flops, run.workspace.pool.peak_bytes()};
    });
  }
  const runtime::Plan plan =
      runtime::make_plan(program, runtime::symbol_values(program, dims), state_->alignment);
  Cost cost{.arena_bytes = plan.arena_bytes(state_->executable.scratch_pieces(get_num_threads()))};
  for (const runtime::Step& step : plan.steps) {
    require<InputError>(!__builtin_add_overflow(cost.flops, step.flops, &cost.flops),
                        "the sizes are too large: the count of operations overflows 64 bits");
  }
  return cost;
}

NamedTensors Model::constants() const { return runtime::constants(state_->detached(), state_); }

Model Model::with_constants(const NamedTensors& constants) const {
  if (runtime::are_its_own(state_->executable, constants)) return *this;
  Model changed = *this;
  changed.state_ = state_->reopened(runtime::with_constants(state_->detached(), constants));
  return changed;
}

Model Model::without_constants() const {
  Model bare = *this;
  bare.state_ = state_->reopened(runtime::without_constants(state_->executable));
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

std::span<const std::byte> Model::bytes() const { return state_->detached().bytes(); }

Model open_artifact(SharedBytes artifact, const LoadOptions& options) {
  return Model(std::make_shared<const Model::State>(std::move(artifact), options));
}

Model load(const std::string& path, const LoadOptions& options) {
  const SharedBytes found = map_file(path);
  if (is_artifact(found.bytes)) check_name_allows_artifact(path);
  try {
    if (found.bytes.size() <= largest_copied_file) return open_artifact(read_file(path), options);
    const auto file = std::make_shared<const runtime::MappedArtifact>(path);
    return Model(file->reading([&] {
      return std::make_shared<const Model::State>(SharedBytes{file->bytes()}, options, file);
    }));
  } catch (const ModelError& error) {
    fail("{}: {}", quote(path), error.what());
  }
}

Model load(std::span<const std::byte> artifact, const LoadOptions& options) {
  return open_artifact(copy_to_pages(artifact), options);
}

}  // namespace trivet
