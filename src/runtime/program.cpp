#include "runtime/program.h"

#include <array>

#include "support/dtype.h"
#include "support/text.h"

namespace trivet {
namespace {

class Printer {
 public:
  explicit Printer(const Program& program) : program_(program), computed_(program.sizes.size()) {
    for (const Instruction& instruction : program.instructions) {
      if (const auto* compute = std::get_if<ComputeSize>(&instruction)) {
        computed_.at(compute->result) = true;
      }
    }
  }

  std::string listing() const {
    std::string text;
    for (SizeRegister i = 0; i < program_.symbol_count; ++i) {
      text += fmt::format("symbol s{} {}\n", i, quote(program_.sizes.at(i).name));
    }
    for (const Port& port : program_.inputs) text += fmt::format("input {}\n", line(port));
    for (size_t i = 0; i < program_.buffers.size(); ++i) {
      const Buffer& buffer = program_.buffers[i];
      if (buffer.kind != Buffer::Kind::Weight) continue;
      text += fmt::format("weight b{}: {} bytes at {}\n", i, buffer.bytes, buffer.offset);
    }
    for (const Instruction& instruction : program_.instructions) {
      text += std::visit([this](const auto& known) { return this->line(known); }, instruction);
      text += '\n';
    }
    for (const Port& port : program_.outputs) text += fmt::format("output {}\n", line(port));
    return text;
  }

 private:
  /// A constant shows as its value.
  std::string size(SizeRegister index) const {
    if (index < program_.symbol_count || computed_.at(index)) return fmt::format("s{}", index);
    return std::to_string(program_.sizes.at(index).value);
  }

  std::string sizes(const std::vector<SizeRegister>& indices) const {
    std::vector<std::string> texts;
    texts.reserve(indices.size());
    for (const SizeRegister index : indices) texts.push_back(size(index));
    return fmt::format("[{}]", fmt::join(texts, ","));
  }

  std::string line(const Port& port) const {
    return fmt::format("b{} {}: {}{}", port.buffer, quote(port.name), port.dtype,
                       sizes(port.shape));
  }

  std::string line(const ComputeSize& compute) const {
    constexpr std::array names{"add", "mul", "div", "mod", "min", "max"};
    return fmt::format("s{} = {}({}, {})", compute.result,
                       names.at(static_cast<size_t>(compute.op)), size(compute.left),
                       size(compute.right));
  }

  std::string line(const CheckSize& check) const {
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

  const Program& program_;
  std::vector<bool> computed_;
};

}  // namespace

std::string to_text(const Program& program) { return Printer(program).listing(); }

}  // namespace trivet
