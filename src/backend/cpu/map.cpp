#include <algorithm>

#include "backend/cpu/skeletons.h"
#include "backend/evaluator.h"
#include "expr/shape.h"

namespace trivet::cpu {
namespace {

/// Long rows are cut into tasks of this many elements.
constexpr int64_t task_elements = 4096;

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
    if (node.role != Role::Pointwise || node.definition->type.shape != b.result().shape())
      return false;
    for (const Value operand : node.operands) {
      const std::optional<Location> at = b.locate(operand, index);
      if (at && !plain(at->address)) return false;
    }
  }
  const std::optional<Location> copied = b.locate(b.result(), index);
  return plain(b.locate_result(index).address) && (!copied || plain(copied->address));
}

/// The first of the axes that the vectors run along.
int64_t first_inner_axis(const KernelBuilder& b) {
  const Dims& domain = b.group().domain;
  int64_t first = std::max<int64_t>(std::ssize(domain) - 1, 0);
  while (first > 0 && (product(part(domain, first)) == 1 || can_merge(b, first - 1))) --first;
  return first;
}

}  // namespace

Dim emit_map(KernelBuilder& b, const Target& target) {
  const int64_t first = first_inner_axis(b);
  const Dims outer = part(b.group().domain, 0, first);
  const Dims inner = part(b.group().domain, first);
  const Dim length = product(inner);
  const Dim pieces = ceil_div(length, task_elements);
  Dim tasks = product(outer) * pieces;
  b.for_tasks(tasks, [&](const Dim& task) {
    const Dims row = unflatten(task / pieces, outer);
    const Dim begin = b.let(task % pieces, pieces) * task_elements;
    b.for_vectors(begin, min(length - begin, task_elements), min(length, task_elements),
                  target.lanes, [&](const Dim& position, const Lanes& lanes) {
                    Evaluator(b, lanes).store_result(join(row, unflatten(position, inner)));
                  });
  });
  return tasks;
}

}  // namespace trivet::cpu
