#include "runtime/verify.h"

#include <algorithm>

#include "support/dtype.h"
#include "support/error.h"

namespace trivet::runtime {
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
        lives_(program.buffers.size(), Life::Unborn),
        from_inputs_(program.sizes.size()) {}

  void run(int64_t weight_bytes) {
    expect(program_.symbol_count <= program_.sizes.size(), "it has more symbols than sizes");
    for (BufferRegister i = 0; i < program_.buffers.size(); ++i) check_buffer(i, weight_bytes);
    for (const Port& port : program_.inputs) check_input(port);
    for (SizeRegister i = 0; i < program_.symbol_count; ++i) {
      expect(from_inputs_[i], "no input sets symbol s{}", i);
    }
    for (const Instruction& instruction : program_.instructions) {
      std::visit([this](const auto& known) { this->check(known); }, instruction);
    }
    for (const Port& port : program_.outputs) {
      check_port(port, Buffer::Kind::Output);
      advance(port.buffer, Life::Alive, Life::Over);
    }
  }

 private:
  enum class Life : uint8_t { Unborn, Alive, Over };

  void check_sizes(const std::vector<SizeRegister>& sizes) const {
    for (const SizeRegister size : sizes) {
      expect(size < program_.sizes.size(), "there is no size s{}", size);
    }
  }

  Buffer::Kind kind_of(BufferRegister buffer) const {
    expect(buffer < program_.buffers.size(), "there is no buffer b{}", buffer);
    return program_.buffers[buffer].kind;
  }

  void advance(BufferRegister buffer, Life from, Life to) {
    expect(buffer < lives_.size(), "there is no buffer b{}", buffer);
    expect(lives_[buffer] == from, "buffer b{} is {}", buffer,
           from == Life::Alive ? "used outside its life" : "given memory twice");
    lives_[buffer] = to;
  }

  void check_buffer(BufferRegister index, int64_t weight_bytes) {
    const Buffer& buffer = program_.buffers[index];
    expect(buffer.kind <= Buffer::Kind::Temporary, "buffer b{} is of no known kind", index);
    if (buffer.kind != Buffer::Kind::Weight) return;
    expect(buffer.offset >= 0 && buffer.bytes >= 0 && buffer.bytes <= weight_bytes - buffer.offset,
           "weight b{} lies outside the weights", index);
    lives_[index] = Life::Alive;
  }

  void check_port(const Port& port, Buffer::Kind kind) const {
    expect(static_cast<int>(port.dtype) < dtype_count, "{} has no known type", quote(port.name));
    expect(kind_of(port.buffer) == kind, "{} has the wrong kind of buffer", quote(port.name));
    check_sizes(port.shape);
  }

  void check_input(const Port& port) {
    check_port(port, Buffer::Kind::Input);
    advance(port.buffer, Life::Unborn, Life::Alive);
    for (const SizeRegister size : port.shape) from_inputs_[size] = true;
  }

  void check(const ComputeSize& compute) const {
    expect(compute.op <= SizeOp::Max, "s{} comes from no known operation", compute.result);
    check_sizes({compute.result, compute.left, compute.right});
    expect(!from_inputs_[compute.result], "it overwrites s{}, an input's size", compute.result);
  }

  void check(const CheckSize& check) const {
    check_sizes({check.condition});
    check_sizes(check.values);
  }

  void check(const Allocate& allocate) {
    check_sizes({allocate.bytes});
    const Buffer::Kind kind = kind_of(allocate.buffer);
    expect(kind == Buffer::Kind::Temporary || is_output(allocate.buffer),
           "it allocates b{}, which is neither a temporary nor an output", allocate.buffer);
    advance(allocate.buffer, Life::Unborn, Life::Alive);
  }

  void check(const Release& release) {
    expect(kind_of(release.buffer) == Buffer::Kind::Temporary,
           "it releases b{}, which is not a temporary", release.buffer);
    advance(release.buffer, Life::Alive, Life::Over);
  }

  void check(const Launch& launch) {
    expect(launch.kernel < program_.kernels.size(), "there is no kernel {}", launch.kernel);
    check_sizes({launch.tasks, launch.scratch_bytes, launch.flops, launch.bytes});
    check_sizes(launch.sizes);
    for (const BufferRegister buffer : launch.buffers) advance(buffer, Life::Alive, Life::Alive);
  }

  bool is_output(BufferRegister buffer) const {
    return std::ranges::count(program_.outputs, buffer, &Port::buffer) > 0;
  }

  const Program& program_;
  std::vector<Life> lives_;
  std::vector<bool> from_inputs_;  ///< Per size: whether an input's shape shows it.
};

}  // namespace

void verify(const Program& program, int64_t weight_bytes) { Verifier(program).run(weight_bytes); }

}  // namespace trivet::runtime
