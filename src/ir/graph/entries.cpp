#include "ir/graph/entries.h"

#include <algorithm>
#include <ranges>

namespace trivet {
namespace {

std::string entry_of(const Graph& graph, const std::string& port) {
  for (const auto& [entry, ports] : graph.origin.entries) {
    if (std::ranges::count(ports, port) > 0) return entry;
  }
  return "";
}

std::vector<bool> nodes_of(const Graph& graph, const std::string& entry) {
  std::vector<bool> found(graph.nodes().size());
  for (const auto& [name, value] : graph.outputs()) {
    if (entry_of(graph, name) == entry) found[value->id] = true;
  }
  for (const Node& node : std::views::reverse(graph.nodes())) {
    invariant(!node.is_control(), "a graph with entry points has control flow");
    for (const Value operand : node.operands)
      found[operand->id] = found[operand->id] || found[node.id];
  }
  return found;
}

}  // namespace

std::vector<std::string> entry_names(const Graph& graph) {
  std::vector<std::string> names;
  const auto is_main = [&](const NamedValue& x) { return entry_of(graph, x.name).empty(); };
  if (graph.origin.entries.empty() || std::ranges::any_of(graph.outputs(), is_main))
    names.emplace_back();
  for (const auto& [entry, ports] : graph.origin.entries) names.push_back(entry);
  return names;
}

Graph select_entry(const Graph& graph, const std::string& entry) {
  Graph out;
  out.origin = graph.origin;
  out.origin.entries.clear();
  std::erase_if(out.origin.states,
                [&](const StatePair& state) { return entry_of(graph, state.input) != entry; });
  Values values(graph.nodes().size());
  Dims sizes;
  for (const auto& [name, value] : graph.inputs()) {
    if (entry_of(graph, name) != entry) continue;
    values[value->id] = out.input(name, value.type());
    sizes.insert(sizes.end(), value.shape().begin(), value.shape().end());
  }
  const std::set<std::string> own_dims = dim_names(sizes);
  for (const auto& [rule, source] : graph.checks()) {
    out.set_source(source);
    if (std::ranges::includes(own_dims, dim_names({rule.condition}))) out.check(rule);
  }
  std::map<size_t, std::string> weight_names;
  for (const auto& [name, weight] : graph.weights()) weight_names[weight->id] = name;
  const std::vector<bool> is_own = nodes_of(graph, entry);
  for (const Node& node : graph.nodes()) {
    if (!is_own[node.id] || values[node.id]) continue;
    require<InputError>(!node.is(prim::input),
                        "this model has several entry points, and they cannot share an input");
    Values operands;
    for (const Value operand : node.operands) operands.push_back(values[operand->id]);
    out.set_source(node.source);
    values[node.id] = weight_names.contains(node.id)
                          ? out.weight(weight_names[node.id], node.constant)
                          : out.copy(node, operands);
  }
  for (const auto& [name, value] : graph.outputs()) {
    if (entry_of(graph, name) == entry) out.output(name, values[value->id]);
  }
  return out;
}

Graph first_entry(Graph graph) {
  if (graph.origin.entries.empty()) return graph;
  return select_entry(graph, entry_names(graph).front());
}

}  // namespace trivet
