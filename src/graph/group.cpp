#include "graph/group.h"

#include "expr/shape.h"
#include "graph/text.h"

namespace trivet {

Dim Placement::address(const Dims& index) const { return offset + dot(index, strides); }

std::string signature(const PlacedGroup& placed) {
  std::string text = to_text(placed.group.body, {.sources = false});
  for (const Placement& placement : placed.placements) {
    text += fmt::format("{}+{}\n", placement.offset, to_text(placement.strides));
  }
  return text + to_text(placed.group.domain);
}

std::string to_text(const Group& group) {
  std::vector<std::string> inputs;
  for (const Value input : group.inputs) inputs.push_back(fmt::format("v{}", input->id));
  return fmt::format("v{} = group({}) over {} {}", group.result->id, fmt::join(inputs, ", "),
                     to_text(group.domain), group.body);
}

}  // namespace trivet
