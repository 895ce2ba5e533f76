#include "schedule/fuse.h"

#include <algorithm>
#include <ranges>

#include "ir/expr/shape.h"
#include "ir/primitives/attention.h"
#include "ir/primitives/builder.h"
#include "ir/primitives/primitives.h"
#include "schedule/attention.h"
#include "schedule/materialise.h"

namespace trivet {
namespace {

Materialised materialise_everything(const Graph& graph) {
  Materialised materialised;
  for (const Node& node : graph.nodes()) {
    if (node.role != Role::Leaf) materialised[node.id] = {node.definition->type.shape};
  }
  return materialised;
}

/// One-element constants become part of the code.
bool is_read_from_memory(const Node& node, const Materialised& materialised) {
  return node.is(prim::constant) ? node.constant.size() != 1
                                 : node.role == Role::Leaf || materialised.contains(node.id);
}

/// Copies `node` into the group, after all that it needs. A group's size bounds the recursion.
Value copy_into(Group& group, const Node& node, const Materialised& materialised,
                std::map<size_t, Value>& copies) {
  if (const auto found = copies.find(node.id); found != copies.end()) return found->second;
  if (std::ranges::count(group.results(), Value(&node)) == 0 &&
      is_read_from_memory(node, materialised)) {
    group.inputs.emplace_back(&node);
    return copies[node.id] =
               group.body.input(std::to_string(group.inputs.size() - 1), node.definition->type);
  }
  Values operands;
  for (const Value operand : node.operands)
    operands.push_back(copy_into(group, *operand, materialised, copies));
  group.body.set_source(node.source);
  return copies[node.id] = group.body.copy(node, std::move(operands));
}

GroupKind kind_of(const Group& group, const ScheduleRules& rules) {
  const Values anchors = group.nodes_of(Role::Anchor);
  const bool reduces = !group.nodes_of(Role::Reduction).empty();
  if (anchors.empty()) return reduces ? GroupKind::Reduction : GroupKind::Elementwise;
  if (reduces || anchors.back()->is(prim::attention)) {
    invariant(!reduces || anchors.size() == 2, "only attention has both anchors and reductions");
    return GroupKind::Attention;
  }
  const Node& anchor = *anchors[0];
  if (anchor.primitive->anchors != GroupKind::Gemm || rules.has_gemm_for(anchor))
    return *anchor.primitive->anchors;
  // A convolution that keeps its channels apart is a window. All else goes by its definition.
  const bool is_depthwise = anchor.is(prim::conv) && anchor.operands[1].dim(-2) == 1;
  return is_depthwise ? GroupKind::Window : GroupKind::Elementwise;
}

Group make_group(const Node& root, const Values& side_results, const Materialised& materialised) {
  const Domain& domain = materialised.at(root.id);
  Group group{.result = Value(&root),
              .side_results = side_results,
              .turn = root.id,
              .domain = domain.shape,
              .index = variables(domain.shape)};
  std::map<size_t, Value> copies;
  group.body.output("result", copy_into(group, root, materialised, copies));
  for (const Value x : side_results) {
    const std::string name = fmt::format("side result {}", group.body.outputs().size() - 1);
    group.body.output(name, copy_into(group, *x, materialised, copies));
  }
  group.result_index = group.index;
  for (const Node* view : std::views::reverse(domain.views)) {
    if (const auto& inverse = view->definition->inverse) {
      group.result_index = substitute(inverse->to, pair_up(inverse->from, group.result_index));
    }
  }
  return group;
}

/// The running maxima, by the id of the value that they are of.
std::map<size_t, Values> find_maxima(const Graph& graph, const Materialised& materialised) {
  std::map<size_t, Values> maxima;
  for (const auto& [id, domain] : materialised) {
    if (!domain.is_running_maximum) continue;
    const Value maximum(&graph.nodes()[id]);
    Value x = maximum->operands[0];
    while (!materialised.contains(x->id)) x = x->operands[0];
    maxima[x->id].push_back(maximum);
  }
  return maxima;
}

Group start_of(Value maximum, size_t turn) {
  const Dims index = variables(maximum.shape());
  Group group{.result = maximum,
              .turn = turn,
              .domain = maximum.shape(),
              .index = index,
              .result_index = index};
  group.body.set_source(maximum->source);
  const Value least = ops::scalar(group.body, identity(Op::Max, maximum.dtype()));
  group.body.output("result", ops::broadcast_to(least, maximum.shape()));
  return group;
}

}  // namespace

std::vector<Group> fuse(const Graph& graph, const ScheduleRules& rules, bool enabled) {
  Materialised materialised =
      enabled ? choose_materialised(graph, rules) : materialise_everything(graph);
  if (enabled) chain_attention(graph, rules, materialised);
  if (enabled) rules.fuse_further(graph, materialised);
  std::vector<Group> groups;
  groups.reserve(materialised.size());
  std::map<size_t, Values> side_results;
  std::map<size_t, Values> maxima = find_maxima(graph, materialised);
  for (const auto& [id, domain] : materialised) {
    const Node& node = graph.nodes()[id];
    if (domain.stored_with) side_results[*domain.stored_with].emplace_back(&node);
    if (domain.stored_with || domain.is_running_maximum || is_in_place(node)) continue;
    Group group = make_group(node, side_results[id], materialised);
    group.kind = kind_of(group, rules);
    for (size_t output = 0; output <= group.side_results.size(); ++output) {
      for (const Value maximum : maxima[output == 0 ? id : group.side_results[output - 1]->id]) {
        group.maxima.push_back({maximum, output});
        groups.push_back(start_of(maximum, id));
      }
    }
    groups.push_back(std::move(group));
  }
  return groups;
}

}  // namespace trivet
