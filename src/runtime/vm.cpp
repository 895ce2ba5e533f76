#include "runtime/vm.h"

namespace trivet::runtime {
namespace {

class VirtualMachine final : public Machine {
 public:
  explicit VirtualMachine(Run& run) : run_(run), blocks_(run.workspace.buffers.size()) {}

  void allocate(BufferRegister buffer, int64_t bytes) override {
    blocks_[buffer] = {trivet::allocate(bytes), bytes};
    run_.workspace.buffers[buffer] = blocks_[buffer].memory.get();
  }

  void release(BufferRegister buffer) override { blocks_[buffer] = {}; }

  void launch(Step step) override {
    const int64_t stride = Scratch::stride_for(step.scratch_bytes);
    runtime::launch(run_, step, {run_.workspace.arena.reserve(stride * run_.team.size()), stride});
  }

  Tensor output(const Port& port, std::span<const int64_t> sizes) const {
    const Block& block = blocks_[port.buffer];
    return wrap_output(port, sizes, block.memory, block.bytes);
  }

 private:
  struct Block {
    std::shared_ptr<std::byte> memory;
    int64_t bytes = 0;
  };

  Run& run_;
  std::vector<Block> blocks_;
};

}  // namespace

std::vector<Tensor> run_on_vm(Run& run) {
  const Program& program = run.executable.program();
  VirtualMachine machine(run);
  const std::vector<int64_t> sizes = interpret(program, run.workspace.symbols, machine);
  std::vector<Tensor> outputs;
  outputs.reserve(program.outputs.size());
  for (const Port& port : program.outputs) outputs.push_back(machine.output(port, sizes));
  return outputs;
}

}  // namespace trivet::runtime
