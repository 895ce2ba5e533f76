#include "runtime/model_core.h"

#include "runtime/exec/inputs.h"
#include "runtime/exec/signature.h"
#include "runtime/exec/vm.h"
#include "support/error.h"

namespace trivet {

Model::Core::Core(SharedBytes artifact, const LoadOptions& options,
                  std::shared_ptr<const runtime::MappedArtifact> file, const std::string& entry)
    : file(std::move(file)),
      executable(std::move(artifact), options.device, entry),
      options{options.executor, device_name(executable.device())} {
  require<InputError>(options.executor != Executor::Graph || needs_vm.empty(),
                      "the graph executor cannot run this model, since {}: use the executor "
                      "\"vm\" or \"auto\"",
                      needs_vm);
  // A state that grows would need a new plan for each run.
  uses_vm = options.executor == Executor::Auto
                ? !needs_vm.empty() || runtime::has_growing_state(program)
                : options.executor == Executor::VM;
  for (const Port& port : given_inputs(program))
    inputs.push_back(runtime::port_info(program, port));
  for (const Port& port : program.outputs) outputs.push_back(runtime::port_info(program, port));
  for (const StateSlot& state : program.states)
    states.push_back(runtime::port_info(program, state.now));
}

std::vector<Tensor> Model::Core::perform(RandomKeys& keys, runtime::Run& run,
                                         const std::vector<Tensor>& given) const {
  const auto execute = [this](runtime::Run& bound) {
    if (uses_vm) return runtime::run_on_vm(bound);
    return runtime::replay(plans.get(program, bound.workspace.symbols), bound);
  };
  runtime::check_input_count(program, given.size());
  if (given.size() == program.inputs.size()) return run.engine().perform(run, given, execute);
  std::vector<Tensor> with_key = given;
  with_key.push_back(to_tensor(keys.next()));
  return run.engine().perform(run, with_key, execute);
}

}  // namespace trivet
