#include "driver/program/listing.h"

#include <array>
#include <set>

#include "support/dtype.h"
#include "support/text.h"

namespace trivet {
namespace {

class Printer {
 public:
  explicit Printer(const Program& program) : program_(program), computed_(program.sizes.size()) {
    for (const Instruction& instruction : program.instructions) {
      if (const auto* compute = std::get_if<ComputeDim>(&instruction)) {
        computed_.at(compute->result) = true;
      }
      if (const auto* read = std::get_if<ReadDim>(&instruction)) computed_.at(read->result) = true;
      if (const auto* branch = std::get_if<Branch>(&instruction)) targets_.insert(branch->target);
      if (const auto* jump = std::get_if<Jump>(&instruction)) targets_.insert(jump->target);
    }
  }

  std::string listing() const {
    std::string text;
    for (DimRegister i = 0; i < program_.symbol_count; ++i) {
      text += fmt::format("symbol s{} {}\n", i, quote(program_.sizes.at(i).name));
    }
    for (const Port& port : program_.inputs) text += fmt::format("input {}\n", line(port));
    for (size_t i = 0; i < program_.buffers.size(); ++i) {
      const Buffer& buffer = program_.buffers[i];
      if (buffer.kind != Buffer::Kind::Weight) continue;
      text += fmt::format("weight b{}: {} bytes at {}\n", i, buffer.bytes, buffer.offset);
    }
    for (size_t i = 0; i <= program_.instructions.size(); ++i) {
      if (targets_.contains(i)) text += fmt::format("L{}:\n", i);
      if (i == program_.instructions.size()) break;
      text += std::visit([this](const auto& known) { return this->line(known); },
                         program_.instructions[i]);
      text += '\n';
    }
    for (const Port& port : program_.outputs) text += fmt::format("output {}\n", line(port));
    for (const StateSlot& state : program_.states) text += line(state) + '\n';
    return text;
  }

 private:
  /// A constant shows as its value.
  std::string size(DimRegister index) const {
    if (index < program_.symbol_count || computed_.at(index)) return fmt::format("s{}", index);
    return std::to_string(program_.sizes.at(index).value);
  }

  std::string sizes(const std::vector<DimRegister>& indices) const {
    std::vector<std::string> texts;
    texts.reserve(indices.size());
    for (const DimRegister index : indices) texts.push_back(size(index));
    return fmt::format("[{}]", fmt::join(texts, ","));
  }

  std::string line(const Port& port) const {
    return fmt::format("b{} {}: {}{}", port.buffer, quote(port.name), port.dtype,
                       sizes(port.shape));
  }

  std::string line(const StateSlot& state) const {
    constexpr std::array updates{"replaced", "appended to", "overwritten"};
    return fmt::format("state {} from {}{}, {} as {}", line(state.now), sizes(state.first_shape),
                       state.first ? fmt::format(" in b{}", *state.first) : "",
                       updates.at(static_cast<size_t>(state.update)), line(state.next));
  }

  std::string line(const ComputeDim& compute) const {
    constexpr std::array names{"add", "mul", "div", "mod", "min", "max"};
    return fmt::format("s{} = {}({}, {})", compute.result,
                       names.at(static_cast<size_t>(compute.op)), size(compute.left),
                       size(compute.right));
  }

  std::string line(const CheckDim& check) const {
    return fmt::format("check {} >= 0 else {} {}  # {}", size(check.condition), quote(check.rule),
                       sizes(check.values), check.source);
  }

  std::string line(const Allocate& allocate) const {
    return fmt::format("b{} = allocate({})", allocate.buffer, size(allocate.bytes));
  }

  static std::string line(const Release& release) {
    return fmt::format("release b{}", release.buffer);
  }

  std::string line(const Launch& launch) const {
    return fmt::format("launch {}({}{}) sizes={} tasks={} scratch={} flops={} bytes={}{}{}",
                       program_.kernels.at(launch.kernel), launch.buffers.empty() ? "" : "b",
                       fmt::join(launch.buffers, ", b"), sizes(launch.sizes), size(launch.tasks),
                       size(launch.scratch_bytes), size(launch.flops), size(launch.bytes),
                       launch.sources.empty() ? "" : "  # ", fmt::join(launch.sources, ", "));
  }

  static std::string line(const ReadDim& read) {
    return fmt::format("s{} = read {} b{}[{}]  # {}", read.result, read.dtype, read.buffer,
                       read.position, read.source);
  }

  std::string line(const Branch& branch) const {
    return fmt::format("unless {} > 0 goto L{}  # {}", size(branch.condition), branch.target,
                       branch.source);
  }

  static std::string line(const Jump& jump) { return fmt::format("goto L{}", jump.target); }

  static std::string line(const Share& share) {
    return fmt::format("b{} = share b{}", share.buffer, share.from);
  }

  std::string line(const Append& append) const {
    return fmt::format("append {} of b{} to b{}", size(append.bytes), append.from, append.buffer);
  }

  const Program& program_;
  std::vector<bool> computed_;
  std::set<size_t> targets_;
};

}  // namespace

std::string to_text(const Program& program) { return Printer(program).listing(); }

}  // namespace trivet
