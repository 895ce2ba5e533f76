#include "format/verify.h"

#include <algorithm>
#include <set>

#include "support/dtype.h"
#include "support/error.h"

namespace trivet {
namespace {

template <class... Args>
void expect(bool holds, fmt::format_string<Args...> problem, Args&&... args) {
  if (holds) return;
  fail("the artifact's program is invalid: {}", fmt::format(problem, std::forward<Args>(args)...));
}

class Verifier {
 public:
  explicit Verifier(const Program& program)
      : program_(program),
        has_jumps_(!why_vm_is_needed(program).empty()),
        born_(program.buffers.size()),
        from_inputs_(program.sizes.size()) {}

  void run(int64_t weight_bytes) {
    expect(program_.symbol_count <= program_.sizes.size(), "it has more symbols than sizes");
    for (BufferRegister i = 0; i < program_.buffers.size(); ++i) check_buffer(i, weight_bytes);
    for (const Port& port : program_.inputs) check_input(port);
    for (const StateSlot& state : program_.states) check_first(state);
    for (const StateSlot& state : program_.states) check_state(state);
    for (DimRegister i = 0; i < program_.symbol_count; ++i) {
      expect(from_inputs_[i], "no input sets symbol s{}", i);
    }
    check_instructions();
    for (const Port& port : program_.outputs) {
      check_port(port, Buffer::Kind::Output);
      end_life(port.buffer);
    }
    for (const StateSlot& state : program_.states) end_life(state.next.buffer);
  }

 private:
  /// Every way to an instruction must come with the same buffers alive.
  void check_instructions() {
    const std::vector<Instruction>& instructions = program_.instructions;
    std::set<size_t> loop_heads;
    for (const Instruction& instruction : instructions) {
      if (const auto* jump = std::get_if<Jump>(&instruction)) loop_heads.insert(jump->target);
    }
    for (; position_ <= instructions.size(); ++position_) {
      const bool after_jump =
          position_ > 0 && std::holds_alternative<Jump>(instructions[position_ - 1]);
      if (after_jump) {
        expect(alive_at_.contains(position_), "nothing leads to instruction {}", position_);
        alive_ = alive_at_[position_];
      } else if (loop_heads.contains(position_) || alive_at_.contains(position_)) {
        arrive(position_);
      }
      if (position_ == instructions.size()) break;
      std::visit([this](const auto& known) { this->check(known); }, instructions[position_]);
    }
  }

  void arrive(size_t target) {
    expect(target <= program_.instructions.size(), "there is no instruction {}", target);
    expect(alive_at_.try_emplace(target, alive_).first->second == alive_,
           "the ways to instruction {} leave different buffers alive", target);
  }

  void check_sizes(const std::vector<DimRegister>& sizes) const {
    for (const DimRegister size : sizes) {
      expect(size < program_.sizes.size(), "there is no size s{}", size);
    }
  }

  Buffer::Kind kind_of(BufferRegister buffer) const {
    expect(buffer < program_.buffers.size(), "there is no buffer b{}", buffer);
    return program_.buffers[buffer].kind;
  }

  void expect_temporary(BufferRegister buffer) const {
    expect(kind_of(buffer) == Buffer::Kind::Temporary, "it changes b{}, which is not a temporary",
           buffer);
  }

  void use(BufferRegister buffer) const {
    expect(kind_of(buffer) == Buffer::Kind::Weight || alive_.contains(buffer),
           "buffer b{} is used outside its life", buffer);
  }

  /// A plan has one place for each buffer, so a program that can be planned gives each one life.
  void begin_life(BufferRegister buffer) {
    expect(alive_.insert(buffer).second && (has_jumps_ || !born_[buffer]),
           "buffer b{} is given memory twice", buffer);
    born_[buffer] = true;
  }

  void end_life(BufferRegister buffer) {
    use(buffer);
    alive_.erase(buffer);
  }

  void check_buffer(BufferRegister index, int64_t weight_bytes) {
    const Buffer& buffer = program_.buffers[index];
    if (buffer.kind != Buffer::Kind::Weight) return;
    expect(buffer.offset >= 0 && buffer.bytes >= 0 && buffer.bytes <= weight_bytes - buffer.offset,
           "weight b{} lies outside the weights", index);
    auto bytes = static_cast<int64_t>(size_of(buffer.dtype));
    const auto fits = [&](int64_t n) {
      return n >= 0 && !__builtin_mul_overflow(bytes, n, &bytes);
    };
    expect(std::ranges::all_of(buffer.shape, fits) && bytes == buffer.bytes,
           "the shape of weight b{} does not match its bytes", index);
  }

  void check_port(const Port& port, Buffer::Kind kind) const {
    expect(kind_of(port.buffer) == kind, "{} has the wrong kind of buffer", quote(port.name));
    check_sizes(port.shape);
  }

  void check_input(const Port& port) {
    check_port(port, Buffer::Kind::Input);
    begin_life(port.buffer);
    for (const DimRegister size : port.shape) from_inputs_[size] = true;
  }

  void check_first(const StateSlot& state) const {
    check_sizes(state.first_shape);
    const auto is_known = [&](DimRegister size) {
      return size >= program_.symbol_count || from_inputs_[size];
    };
    expect(std::ranges::all_of(state.first_shape, is_known) &&
               (!state.first || kind_of(*state.first) == Buffer::Kind::Weight),
           "{} has no first value", quote(state.now.name));
  }

  void check_state(const StateSlot& state) {
    check_port(state.now, Buffer::Kind::State);
    check_port(state.next, Buffer::Kind::State);
    const size_t rank = state.now.shape.size();
    const bool is_replaced = state.update == Update::Replace;
    expect(state.next.shape.size() == rank && state.first_shape.size() == rank &&
               state.next.dtype == state.now.dtype &&
               is_replaced == (state.next.buffer != state.now.buffer),
           "{} does not fit its next value", quote(state.now.name));
    if (is_replaced) begin_life(state.now.buffer);
    for (const DimRegister size : state.now.shape) from_inputs_[size] = true;
  }

  void check(const ComputeDim& compute) const {
    check_sizes({compute.result, compute.left, compute.right});
    expect(!from_inputs_[compute.result], "it overwrites s{}, an input's size", compute.result);
  }

  void check(const CheckDim& check) const {
    check_sizes({check.condition});
    check_sizes(check.values);
  }

  void check(const Allocate& allocate) {
    check_sizes({allocate.bytes});
    const Buffer::Kind kind = kind_of(allocate.buffer);
    expect(kind == Buffer::Kind::Temporary || is_output(allocate.buffer),
           "it allocates b{}, which is neither a temporary nor an output", allocate.buffer);
    begin_life(allocate.buffer);
  }

  void check(const Release& release) {
    expect_temporary(release.buffer);
    end_life(release.buffer);
  }

  void check(const Launch& launch) {
    expect(launch.kernel < program_.kernels.size(), "there is no kernel {}", launch.kernel);
    check_sizes({launch.tasks, launch.scratch_bytes, launch.flops, launch.bytes});
    check_sizes(launch.sizes);
    for (const BufferRegister buffer : launch.buffers) use(buffer);
  }

  void check(const ReadDim& read) const {
    check_sizes({read.result});
    expect(!from_inputs_[read.result], "it overwrites s{}, an input's size", read.result);
    expect((is_integer(read.dtype) || read.dtype == DType::Bool) && read.position >= 0,
           "s{} is read from no integer", read.result);
    use(read.buffer);
  }

  void check(const Branch& branch) {
    check_sizes({branch.condition});
    expect(branch.target > position_, "instruction {} branches backward", position_);
    arrive(branch.target);
  }

  void check(const Jump& jump) { arrive(jump.target); }

  void check(const Share& share) {
    expect_temporary(share.buffer);
    use(share.from);
    begin_life(share.buffer);
  }

  void check(const Append& append) const {
    check_sizes({append.bytes});
    expect_temporary(append.buffer);
    use(append.buffer);
    use(append.from);
  }

  bool is_output(BufferRegister buffer) const {
    const auto is_next = [&](const StateSlot& state) { return state.next.buffer == buffer; };
    return std::ranges::count(program_.outputs, buffer, &Port::buffer) > 0 ||
           std::ranges::any_of(program_.states, is_next);
  }

  const Program& program_;
  bool has_jumps_;
  size_t position_ = 0;
  std::set<BufferRegister> alive_;  ///< Apart from the weights, which always are.
  std::map<size_t, std::set<BufferRegister>> alive_at_;  ///< By the target of a jump.
  std::vector<bool> born_;
  std::vector<bool> from_inputs_;  ///< Per dim: whether an input's shape shows it.
};

}  // namespace

void verify(const Program& program, int64_t weight_bytes) { Verifier(program).run(weight_bytes); }

}  // namespace trivet
