#include "backend/inner_axes.h"

#include <algorithm>

#include "ir/expr/shape.h"

namespace trivet {
namespace {

/// Whether the group can run along `domain`'s axes from `first` on as if they were one: every value
/// that it reads or writes there is either adjacent in memory, or the same throughout.
bool can_merge(const KernelBuilder& b, int64_t first) {
  const Group& group = b.group();
  const Dims inner = part(group.domain, first);
  const Dim position = Dim::variable(product(inner));
  const Dims point = join(variables(part(group.domain, 0, first)), unflatten(position, inner));
  const Dims index = b.result_index(point);
  const auto plain = [&](const Dim& address) {
    return !depends_on(address, position) || !depends_on(address - position, position);
  };
  for (const Node& node : group.body.nodes()) {
    if (node.role == Role::Leaf || node.role == Role::View) continue;
    // Only where no view comes between is every operand read at the result's own index.
    if (node.role != Role::Elementwise || node.definition->type.shape != b.result().shape())
      return false;
    for (const Value operand : node.operands) {
      const std::optional<Location> at = b.locate(operand, index);
      if (at && !plain(at->address)) return false;
    }
  }
  const std::optional<Location> copied = b.locate(b.result(), index);
  return plain(b.locate_result(index).address) && (!copied || plain(copied->address));
}

}  // namespace

int64_t first_inner_axis(const KernelBuilder& b) {
  const Dims& domain = b.group().domain;
  int64_t first = std::max<int64_t>(std::ssize(domain) - 1, 0);
  while (first > 0 && (product(part(domain, first)) == 1 || can_merge(b, first - 1))) --first;
  return first;
}

}  // namespace trivet
