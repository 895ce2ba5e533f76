#include "schedule/update_in_place.h"

#include <algorithm>

#include "ir/graph/rewrite.h"
#include "ir/primitives/ordering.h"
#include "passes/analysis/patterns.h"

namespace trivet {
namespace {

bool is_concat(Value x) { return x->is(prim::concat); }
bool is_update(Value x) { return is_concat(x) || is_scatter(*x); }

/// From `x` back to `input`, by way of updates and reshapes. Empty if there is no such way.
Values way_back(Value x, Value input) {
  Values way{x};
  while (is_update(way.back()) || way.back()->is(prim::reshape))
    way.push_back(way.back()->operands[0]);
  return way.back() == input ? way : Values();
}

/// The way to a state's next value, if all of it can lie in the state's own memory.
Values choose_way(const Graph& graph, const StatePair& state, const std::vector<int>& uses,
                  const std::vector<bool>& escaping) {
  const Value next = graph.find_output(state.output);
  Values way = way_back(next, graph.find_input(state.input));
  const auto last = std::ranges::find_if(way, is_update);
  if (last == way.end()) return {};
  const auto is_private = [&](Value x) { return uses[x->id] == 1; };
  const auto is_controlled = [&](const Node& node) {
    return node.is_control() && std::ranges::count(node.operands, *last) > 0;
  };
  if (!std::all_of(last + 1, way.end(), is_private) || (*last != next && escaping[(*last)->id]) ||
      std::ranges::any_of(graph.nodes(), is_controlled))
    return {};
  // Reshapes of the last update are the same bytes, and stay as views for whoever reads them.
  const bool keeps_shape = last->shape() == next.shape();
  way.erase(way.begin(), last);
  const bool grows = std::ranges::any_of(way, is_concat);
  return !grows || (keeps_shape && paged_axis(way, state)) ? way : Values();
}

Value in_place(Graph& out, const Node& node, Values operands) {
  if (is_scatter(node))
    return out.add(*node.primitive, operands, attr::Scatter{node.as<attr::Scatter>().axis, true});
  // A part's own kernel stores it as this view, unless the part has to lie elsewhere too.
  for (Value& x : std::span(operands).subspan(1))
    x = out.add(prim::reshape, {x}, attr::Shape{x.shape()});
  return out.add(prim::concat, operands, attr::Concat{node.as<attr::Concat>().axis, true});
}

}  // namespace

Graph update_in_place(const Graph& graph) {
  const std::vector<int> uses = count_uses(graph);
  const std::vector<bool> escaping = find_escaping(graph);
  std::map<size_t, Value> made;         // By the id of an update.
  std::map<std::string, size_t> lasts;  // By the name of an output.
  for (const StatePair& state : graph.origin.states) {
    for (const Value x : choose_way(graph, state, uses, escaping)) {
      if (is_update(x)) made[x->id] = {};
      lasts.emplace(state.output, x->id);
    }
  }
  Graph updated = rewrite(graph, [&](Graph& out, const Node& node, const Values& operands) {
    return made.contains(node.id) ? made[node.id] = in_place(out, node, operands) : Value();
  });
  for (size_t i = 0; i < updated.outputs().size(); ++i) {
    const auto last = lasts.find(updated.outputs()[i].name);
    if (last != lasts.end()) updated.replace_output(i, made.at(last->second));
  }
  return remove_dead_nodes(updated);
}

Values updates_in_place(const Graph& graph, const StatePair& state) {
  const Value next = graph.find_output(state.output);
  if (!is_in_place(*next) && !overwrites(*next)) return {};
  const Values way = way_back(next, graph.find_input(state.input));
  // `concat_in_place` marks concats too, but copies an input first.
  const auto is_copied = [](Value x) { return is_concat(x) && x->operands[0]->is(prim::reshape); };
  return std::ranges::any_of(way, is_copied) ? Values() : way;
}

std::optional<int64_t> paged_axis(const Values& updates, const StatePair& state) {
  std::set<int64_t> axes;
  for (const Value x : updates) {
    if (x->is(prim::reshape)) return std::nullopt;
    if (is_concat(x)) axes.insert(x->as<attr::Concat>().axis);
    if (is_scatter(*x)) axes.insert(x->as<attr::Scatter>().axis);
  }
  // A first value comes as plain rows.
  const bool has_first = state.first && state.first->size() > 0;
  return axes.size() == 1 && !has_first ? std::optional(*axes.begin()) : std::nullopt;
}

}  // namespace trivet
