#include "runtime/exec/interpreter.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <optional>

#include "runtime/exec/signature.h"
#include "support/dtype.h"
#include "support/join.h"

namespace trivet::runtime {
namespace {

/// Empty on overflow.
std::optional<int64_t> apply(DimOp op, int64_t a, int64_t b) {
  int64_t result = 0;
  const auto unless = [&](bool overflow) {
    return overflow ? std::nullopt : std::optional(result);
  };
  const auto truncation_rounds_up = [&] { return a % b != 0 && (a < 0) != (b < 0); };
  switch (op) {
    case DimOp::Add: return unless(__builtin_add_overflow(a, b, &result));
    case DimOp::Mul: return unless(__builtin_mul_overflow(a, b, &result));
    case DimOp::Div:
      if (b == 0 || b == -1) return unless(__builtin_mul_overflow(a, b, &result));
      return (a / b) - (truncation_rounds_up() ? 1 : 0);
    case DimOp::Mod:
      if (b == 0 || b == -1) return 0;
      return (a % b) + (truncation_rounds_up() ? b : 0);
    case DimOp::Min: return std::min(a, b);
    case DimOp::Max: return std::max(a, b);
  }
  bug("unknown size operation");
}

int64_t read_integer(const void* element, DType dtype) {
  uint64_t bits = 0;
  std::memcpy(&bits, element, size_of(dtype));
  if (dtype == DType::Bool) return bits != 0 ? 1 : 0;
  if (!is_signed(dtype)) return static_cast<int64_t>(std::min<uint64_t>(bits, max_symbol_value));
  const size_t unused = 64 - (8 * size_of(dtype));
  return std::clamp(static_cast<int64_t>(bits << unused) >> unused, -max_symbol_value,
                    max_symbol_value);
}

[[noreturn]] void needs_vm() { fail("the program has control flow, which only the VM can run"); }

class Interpreter {
 public:
  Interpreter(const Program& program, std::span<const int64_t> symbols, Machine& machine)
      : program_(program), machine_(machine) {
    sizes_.reserve(program.sizes.size());
    for (const DimSlot& slot : program.sizes) sizes_.push_back(slot.value);
    std::ranges::copy(symbols, sizes_.begin());
  }

  std::vector<int64_t> run() && {
    while (next_ < program_.instructions.size()) {
      std::visit([this](const auto& known) { this->execute(known); },
                 program_.instructions[next_++]);
    }
    return std::move(sizes_);
  }

 private:
  void execute(const ComputeDim& compute) {
    const auto result = apply(compute.op, sizes_[compute.left], sizes_[compute.right]);
    if (!result) refuse("the inputs are too large: a size overflows 64 bits");
    sizes_[compute.result] = *result;
  }

  void execute(const CheckDim& check) const {
    if (sizes_[check.condition] >= 0) return;
    std::string rule = check.rule;
    for (const DimRegister value : check.values) {
      const size_t hole = rule.find("{}");
      if (hole != std::string::npos) rule.replace(hole, 2, std::to_string(sizes_[value]));
    }
    refuse(check.source.empty() ? rule : fmt::format("{}: {}", check.source, rule));
  }

  void execute(const Allocate& allocate) {
    machine_.allocate(allocate.buffer, byte_count(allocate.bytes));
  }

  void execute(const Release& release) { machine_.release(release.buffer); }

  void execute(const Launch& launch) {
    if (sizes_[launch.tasks] <= 0) return;
    step_.sizes.clear();
    step_ = {.launch = &launch,
             .position = next_ - 1,
             .sizes = std::move(step_.sizes),
             .tasks = sizes_[launch.tasks],
             .scratch_bytes = byte_count(launch.scratch_bytes),
             .flops = sizes_[launch.flops],
             .bytes = sizes_[launch.bytes]};
    for (const DimRegister size : launch.sizes) step_.sizes.push_back(sizes_[size]);
    machine_.launch(step_);
  }

  void execute(const ReadDim& read) {
    const auto bytes = static_cast<int64_t>(size_of(read.dtype));
    sizes_[read.result] =
        read_integer(machine_.element(read.buffer, read.position, bytes), read.dtype);
  }

  void execute(const Branch& branch) {
    if (sizes_[branch.condition] <= 0) execute(Jump{branch.target});
  }

  void execute(const Jump& jump) {
    machine_.poll();
    next_ = jump.target;
  }

  void execute(const Share& share) { machine_.share(share.buffer, share.from); }

  void execute(const Append& append) {
    machine_.append(append.buffer, append.from, byte_count(append.bytes));
  }

  int64_t byte_count(DimRegister size) const {
    if (sizes_[size] < 0) refuse("the inputs are too small: a value would have a negative size");
    if (sizes_[size] > max_allocation) throw std::bad_alloc();
    return sizes_[size];
  }

  [[noreturn]] void refuse(const std::string& reason) const {
    std::vector<std::string> symbols;
    symbols.reserve(program_.symbol_count);
    for (DimRegister i = 0; i < program_.symbol_count; ++i) {
      symbols.push_back(fmt::format("{} = {}", printable(program_.sizes[i].name), sizes_[i]));
    }
    if (symbols.empty()) throw InputError(reason);
    fail<InputError>("{} (with {})", reason, join_texts(symbols, ", "));
  }

  const Program& program_;
  Machine& machine_;
  std::vector<int64_t> sizes_;
  size_t next_ = 0;
  Step step_;  ///< Kept, so that its list of sizes is allocated once.
};

}  // namespace

const void* Machine::element(BufferRegister /*buffer*/, int64_t /*position*/, int64_t /*bytes*/) {
  needs_vm();
}
void Machine::share(BufferRegister /*buffer*/, BufferRegister /*from*/) { needs_vm(); }
void Machine::append(BufferRegister /*buffer*/, BufferRegister /*from*/, int64_t /*bytes*/) {
  needs_vm();
}
void Machine::poll() { needs_vm(); }

std::vector<int64_t> interpret(const Program& program, std::span<const int64_t> symbols,
                               Machine& machine) {
  return Interpreter(program, symbols, machine).run();
}

}  // namespace trivet::runtime
