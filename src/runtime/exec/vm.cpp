#include "runtime/exec/vm.h"

#include <utility>

#include "support/error.h"

namespace trivet::runtime {
namespace {

/// A temporary's memory.
struct Block {
  MemoryPool::Piece piece;
  int64_t bytes = 0;  ///< Of the elements, which may leave room to append to.
  int64_t names = 1;  ///< How many buffer registers refer to it.
  Block* next_unused = nullptr;
};

class VirtualMachine final : public Machine {
 public:
  explicit VirtualMachine(Run& run)
      : run_(run),
        engine_(run.engine()),
        buffers_(run.workspace.buffers),
        pool_(run.workspace.pool),
        blocks_(buffers_.size()) {
    pool_.reset();
    // They must not move. Each register has one at most, and `append` briefly another.
    all_blocks_.reserve(buffers_.size() + 1);
  }

  void allocate(BufferRegister buffer, int64_t bytes) override {
    const Buffer::Kind kind = run_.executable.program().buffers[buffer].kind;
    if (kind == Buffer::Kind::Temporary) {
      name(buffer, new_block(bytes, bytes));
    } else if (kind == Buffer::Kind::State) {
      buffers_[buffer] = run_.state->reserve(run_, buffer, bytes);
    } else {
      outputs_[buffer] = {engine_.allocate_output(bytes), bytes};
      buffers_[buffer] = outputs_[buffer].memory.get();
    }
  }

  void release(BufferRegister buffer) override {
    Block* block = std::exchange(blocks_[buffer], nullptr);
    if (block == nullptr || --block->names > 0) return;
    pool_.give_back(block->piece);
    block->next_unused = std::exchange(unused_, block);
  }

  void launch(const Step& step) override {
    const int64_t stride = Scratch::stride_for(step.scratch_bytes);
    engine_.launch(run_, step,
                   {run_.workspace.arena.reserve(stride * run_.scratch_pieces()), stride});
    run_.flops += step.flops;
  }

  const void* element(BufferRegister buffer, int64_t position, int64_t bytes) override {
    return engine_.read(static_cast<std::byte*>(buffers_[buffer]) + (position * bytes), bytes);
  }

  // Only temporaries have a block. All else outlives the run.
  void share(BufferRegister buffer, BufferRegister from) override {
    buffers_[buffer] = buffers_[from];
    blocks_[buffer] = blocks_[from];
    if (blocks_[buffer] != nullptr) ++blocks_[buffer]->names;
  }

  void append(BufferRegister buffer, BufferRegister from, int64_t bytes) override {
    Block* block = blocks_[buffer];
    require(block != nullptr && block->names == 1, "the program appends to shared memory");
    if (block->bytes + bytes > block->piece.bytes) {
      Block* larger = new_block(block->bytes, 2 * (block->bytes + bytes));
      engine_.copy(larger->piece.memory, block->piece.memory, block->bytes);
      release(buffer);
      name(buffer, block = larger);
    }
    engine_.copy(block->piece.memory + block->bytes, buffers_[from], bytes);
    block->bytes += bytes;
  }

  void poll() override { run_.poll(); }

  Tensor output(const Port& port, std::span<const int64_t> sizes) const {
    const Output& made = outputs_.at(port.buffer);
    return run_.wrap_output(port, sizes, made.memory, made.bytes);
  }

 private:
  struct Output {
    std::shared_ptr<std::byte> memory;
    int64_t bytes = 0;
  };

  Block* new_block(int64_t bytes, int64_t capacity) {
    Block* block = unused_ != nullptr ? std::exchange(unused_, unused_->next_unused)
                                      : &all_blocks_.emplace_back();
    *block = {pool_.take(capacity), bytes};
    return block;
  }

  void name(BufferRegister buffer, Block* block) {
    blocks_[buffer] = block;
    buffers_[buffer] = block->piece.memory;
  }

  Run& run_;
  Engine& engine_;
  std::vector<void*>& buffers_;
  MemoryPool& pool_;
  std::vector<Block> all_blocks_;
  Block* unused_ = nullptr;
  std::vector<Block*> blocks_;  ///< Per buffer register.
  std::map<BufferRegister, Output> outputs_;
};

}  // namespace

std::vector<Tensor> run_on_vm(Run& run) {
  const Program& program = run.executable.program();
  VirtualMachine machine(run);
  const std::vector<int64_t> sizes = interpret(program, run.workspace.symbols, machine);
  if (run.state != nullptr) run.state->finish(sizes);
  std::vector<Tensor> outputs;
  outputs.reserve(program.outputs.size());
  for (const Port& port : program.outputs) outputs.push_back(machine.output(port, sizes));
  return outputs;
}

}  // namespace trivet::runtime
