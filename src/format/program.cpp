#include "format/program.h"

#include "format/random_key.h"
#include "support/text.h"

namespace trivet {

std::span<const Port> given_inputs(const Program& program) {
  const std::span all(program.inputs);
  return all.first(all.size() - (!all.empty() && all.back().name == random_key_name ? 1 : 0));
}

std::string why_vm_is_needed(const Program& program) {
  std::string reason;
  for (const Instruction& instruction : program.instructions) {
    if (const auto* branch = std::get_if<Branch>(&instruction)) {
      return branch->source + " branches or loops";
    }
    const auto* read = std::get_if<ReadDim>(&instruction);
    if (read != nullptr && reason.empty())
      reason = read->source + " has a size that depends on data";
  }
  return reason;
}

}  // namespace trivet
