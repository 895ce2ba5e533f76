#include "runtime/vm.h"

#include <algorithm>
#include <new>
#include <utility>

#include "support/error.h"

namespace trivet::runtime {
namespace {

/// Stands in the cache line before a temporary's elements.
struct Block {
  MemoryPool::Piece piece;
  int64_t bytes = 0;  ///< Of the elements, which may leave room to append to.
  int64_t names = 1;  ///< How many buffer registers refer to it.

  std::byte* elements() const { return piece.memory + cache_line; }
  int64_t capacity() const { return piece.bytes - cache_line; }
};

static_assert(sizeof(Block) <= cache_line);

class VirtualMachine final : public Machine {
 public:
  explicit VirtualMachine(Run& run)
      : run_(run),
        buffers_(run.workspace.buffers),
        pool_(run.workspace.pool),
        blocks_(buffers_.size()) {
    pool_.reset();
  }

  void allocate(BufferRegister buffer, int64_t bytes) override {
    if (run_.executable.program().buffers[buffer].kind == Buffer::Kind::Temporary) {
      name(buffer, new_block(bytes, bytes));
      return;
    }
    outputs_[buffer] = {trivet::allocate(bytes), bytes};
    buffers_[buffer] = outputs_[buffer].memory.get();
  }

  void release(BufferRegister buffer) override {
    Block* block = std::exchange(blocks_[buffer], nullptr);
    if (block != nullptr && --block->names == 0) pool_.give_back(block->piece);
  }

  void launch(const Step& step) override {
    const int64_t stride = Scratch::stride_for(step.scratch_bytes);
    runtime::launch(run_, step, {run_.workspace.arena.reserve(stride * run_.team.size()), stride});
    run_.flops += step.flops;
  }

  const void* contents(BufferRegister buffer) override { return buffers_[buffer]; }

  // Inputs, outputs and weights have no block: they outlive the run.
  void share(BufferRegister buffer, BufferRegister from) override {
    buffers_[buffer] = buffers_[from];
    blocks_[buffer] = blocks_[from];
    if (blocks_[buffer] != nullptr) ++blocks_[buffer]->names;
  }

  void append(BufferRegister buffer, BufferRegister from, int64_t bytes) override {
    Block* block = blocks_[buffer];
    require(block != nullptr && block->names == 1, "the program appends to shared memory");
    if (block->bytes + bytes > block->capacity()) {
      Block* larger = new_block(block->bytes, 2 * (block->bytes + bytes));
      std::copy_n(block->elements(), block->bytes, larger->elements());
      release(buffer);
      name(buffer, block = larger);
    }
    std::copy_n(static_cast<std::byte*>(buffers_[from]), bytes, block->elements() + block->bytes);
    block->bytes += bytes;
  }

  void poll() override {
    if (run_.options.poll) run_.options.poll();
  }

  Tensor output(const Port& port, std::span<const int64_t> sizes) const {
    const Output& made = outputs_.at(port.buffer);
    return wrap_output(port, sizes, made.memory, made.bytes);
  }

 private:
  struct Output {
    std::shared_ptr<std::byte> memory;
    int64_t bytes = 0;
  };

  Block* new_block(int64_t bytes, int64_t capacity) {
    const MemoryPool::Piece piece = pool_.take(cache_line + capacity);
    return new (piece.memory) Block{piece, bytes};
  }

  void name(BufferRegister buffer, Block* block) {
    blocks_[buffer] = block;
    buffers_[buffer] = block->elements();
  }

  Run& run_;
  std::vector<void*>& buffers_;
  MemoryPool& pool_;
  std::vector<Block*> blocks_;  ///< Per buffer register.
  std::map<BufferRegister, Output> outputs_;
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
