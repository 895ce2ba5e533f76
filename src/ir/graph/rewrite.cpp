#include "ir/graph/rewrite.h"

#include <ranges>

namespace trivet {
namespace {

std::vector<bool> live_nodes(const Graph& graph) {
  std::vector<bool> live(graph.nodes().size());
  for (const NamedValue& output : graph.outputs()) live[output.value->id] = true;
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (node.is_control()) live[node.id] = true;
    if (!live[node.id]) continue;
    for (const Value operand : node.operands) live[operand->id] = true;
  }
  return live;
}

}  // namespace

Graph rewrite(const Graph& graph, const Rule& rule) {
  Graph out;
  out.origin = graph.origin;
  for (const auto& [dim_rule, source] : graph.checks()) {
    out.set_source(source);
    out.check(dim_rule);
  }
  Values values(graph.nodes().size());
  out.set_source({});
  for (const auto& [name, value] : graph.inputs())
    values[value->id] = out.input(name, value.type());
  const std::vector<bool> live = live_nodes(graph);
  for (const Node& node : graph.nodes()) {
    if (!live[node.id] || node.is(prim::input)) continue;
    Values operands;
    for (const Value operand : node.operands) operands.push_back(values[operand->id]);
    out.set_source(node.source);
    const Value replacement = rule(out, node, operands);
    invariant(!replacement || replacement.type() == node.definition->type, "a rule changed a type");
    values[node.id] = replacement ? replacement : out.copy(node, operands);
  }
  for (const auto& [name, value] : graph.outputs()) out.output(name, values[value->id]);
  return out;
}

Graph remove_dead_nodes(const Graph& graph) {
  return rewrite(graph, [](Graph&, const Node&, const Values&) { return Value(); });
}

void for_all_nodes(const Graph& graph, const std::function<void(const Node&)>& visit) {
  for (const Node& node : graph.nodes()) {
    visit(node);
    for (const auto& region : node.regions) for_all_nodes(*region, visit);
  }
}

}  // namespace trivet
