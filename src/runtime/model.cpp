#include "trivet/model.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "runtime/graph_executor.h"
#include "runtime/inputs.h"
#include "runtime/profiler.h"
#include "runtime/sample_inputs.h"
#include "runtime/signature.h"
#include "runtime/vm.h"
#include "support/error.h"
#include "support/file.h"

namespace trivet {

struct Model::State {
  State(SharedBytes artifact, const LoadOptions& options)
      : executable(std::move(artifact)), executor(options.executor) {
    require<InputError>(executor != Executor::Graph || needs_vm.empty(),
                        "the graph executor cannot run this model, since {}: use the executor "
                        "\"vm\" or \"auto\"",
                        needs_vm);
    if (!needs_vm.empty()) executor = Executor::VM;
    for (const Port& port : program.inputs) inputs.push_back(runtime::port_info(program, port));
    for (const Port& port : program.outputs) outputs.push_back(runtime::port_info(program, port));
  }

  runtime::Executable executable;
  const Program& program = executable.program();
  std::string needs_vm = why_vm_is_needed(program);
  Executor executor;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  mutable runtime::PlanCache plans;
  mutable runtime::WorkspacePool workspaces;
};

namespace {

/// Calls `execute` with a run whose inputs are bound.
auto with_run(const Model::State& state, const std::vector<Tensor>& inputs,
              const RunOptions& options, const auto& execute) {
  state.executable.prepare();
  runtime::WorkspacePool::Lease lease(state.workspaces, state.executable);
  runtime::Workspace& workspace = lease.workspace();
  const std::vector<Tensor> converted =
      runtime::bind_inputs(state.program, inputs, workspace.symbols, workspace.buffers);
  runtime::Run run{state.executable, workspace, options};
  return execute(run);
}

std::vector<Tensor> run_on_executor(const Model::State& state, runtime::Run& run) {
  if (state.executor == Executor::VM) return runtime::run_on_vm(run);
  return runtime::replay(*state.plans.get(state.program, run.workspace.symbols), run);
}

}  // namespace

const std::vector<TensorInfo>& Model::inputs() const { return state_->inputs; }
const std::vector<TensorInfo>& Model::outputs() const { return state_->outputs; }

ModelInfo Model::info() const {
  const Variant& variant = state_->executable.variant();
  const auto is_launch = [](const Instruction& it) { return std::holds_alternative<Launch>(it); };
  return {.target = variant.target,
          .cpu_features = variant.features,
          .operators = variant.program.operators,
          .kernels = std::ssize(variant.program.kernels),
          .launches = std::ranges::count_if(variant.program.instructions, is_launch),
          .weight_bytes = std::ssize(state_->executable.weights()),
          .needs_vm = state_->needs_vm};
}

std::vector<Tensor> Model::run(const std::vector<Tensor>& inputs, const RunOptions& options) const {
  return with_run(*state_, inputs, options,
                  [&](runtime::Run& run) { return run_on_executor(*state_, run); });
}

Profile Model::profile(const std::vector<Tensor>& inputs, const RunOptions& options) const {
  Profile found = runtime::profile(state_->program, [&](runtime::RunLog& log) {
    with_run(*state_, inputs, options, [&](runtime::Run& run) {
      run.log = &log;
      run_on_executor(*state_, run);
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
    return with_run(*state_, sample_inputs(dims), {}, [](runtime::Run& run) {
      runtime::run_on_vm(run);
      return Cost{run.flops, run.workspace.pool.peak_bytes()};
    });
  }
  const runtime::Plan plan = runtime::make_plan(program, runtime::symbol_values(program, dims));
  Cost cost{.arena_bytes = plan.arena_bytes(get_num_threads())};
  for (const runtime::Step& step : plan.steps) {
    require<InputError>(!__builtin_add_overflow(cost.flops, step.flops, &cost.flops),
                        "the sizes are too large: the count of operations overflows 64 bits");
  }
  return cost;
}

void Model::save(const std::string& path) const { write_file(path, bytes()); }

std::span<const std::byte> Model::bytes() const { return state_->executable.bytes(); }

Model open_artifact(SharedBytes artifact, const LoadOptions& options) {
  return Model(std::make_shared<const Model::State>(std::move(artifact), options));
}

Model load(const std::string& path, const LoadOptions& options) {
  const SharedBytes file = map_file(path);
  // Where the file system can, what comes from disk then arrives as huge pages, which are mapped
  // at a stroke. The system lines up large mappings with the file, so no section needs to be.
  madvise(const_cast<std::byte*>(file.bytes.data()), file.bytes.size(), MADV_HUGEPAGE);
  try {
    return open_artifact(file, options);
  } catch (const ModelError& error) {
    fail("{}: {}", quote(path), error.what());
  }
}

Model load(std::span<const std::byte> artifact, const LoadOptions& options) {
  const std::shared_ptr<std::byte> copy = allocate_pages(artifact.size());
  std::ranges::copy(artifact, copy.get());
  return open_artifact({{copy.get(), artifact.size()}, copy}, options);
}

}  // namespace trivet
