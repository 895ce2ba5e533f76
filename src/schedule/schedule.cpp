#include "schedule/schedule.h"

#include <algorithm>

#include "ir/primitives/primitives.h"
#include "schedule/fuse.h"

namespace trivet {

Schedule schedule(const Graph& graph, const ScheduleRules& rules, bool fusing) {
  Schedule made{fuse(graph, rules, fusing)};
  made.layout = place(graph, made.groups, rules);
  for (const Node& node : graph.nodes()) {
    for (const auto& region : node.regions)
      made.regions[node.id].push_back(schedule(*region, rules, fusing));
  }
  return made;
}

void verify_scheduled(const Graph& graph, const Schedule& schedule) {
  std::vector<bool> is_stored(graph.nodes().size());
  const auto stored = [&](Value x) {
    verify_that(is_stored[x->id], *x, "is read before it is stored");
  };
  const auto read = [&](Value x) {
    stored(x);
    verify_that(schedule.layout.placements.contains(x->id), *x, "has no placement");
  };
  auto group = schedule.groups.begin();
  for (const Node& node : graph.nodes()) {
    for (; group != schedule.groups.end() && group->turn == node.id; ++group) {
      std::ranges::for_each(group->inputs, read);
      for (const Value x : group->results()) is_stored[x->id] = true;
    }
    if (node.is_control()) std::ranges::for_each(node.operands, read);
    if (is_in_place(node)) std::ranges::for_each(node.operands, stored);
    if (node.role == Role::Leaf || is_in_place(node)) is_stored[node.id] = true;
    for (size_t i = 0; i < node.regions.size(); ++i)
      verify_scheduled(*node.regions[i], schedule.regions.at(node.id).at(i));
  }
  for (const NamedValue& output : graph.outputs()) read(output.value);
}

}  // namespace trivet
