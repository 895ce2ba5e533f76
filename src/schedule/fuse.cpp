#include "schedule/fuse.h"

#include <ranges>

#include "backend/cpu/passes/chain_windows.h"
#include "ir/expr/shape.h"
#include "schedule/attention.h"
#include "schedule/concat_in_place.h"
#include "schedule/storage.h"

namespace trivet {
namespace {

Stored store_everything(const Graph& graph) {
  Stored stored;
  for (const Node& node : graph.nodes()) {
    if (node.role != Role::Leaf) stored[node.id] = {node.definition->type.shape};
  }
  return stored;
}

/// One-element constants become part of the code.
bool is_read_from_memory(const Node& node, const Stored& stored) {
  return node.is(prim::constant) ? node.constant.size() != 1
                                 : node.role == Role::Leaf || stored.contains(node.id);
}

/// Copies `node` into the group, after all that it needs. A group's size bounds the recursion.
Value copy_into(Group& group, const Node& node, const Stored& stored,
                std::map<size_t, Value>& copies) {
  if (const auto found = copies.find(node.id); found != copies.end()) return found->second;
  if (&node != &*group.result && is_read_from_memory(node, stored)) {
    group.inputs.emplace_back(&node);
    return copies[node.id] =
               group.body.input(std::to_string(group.inputs.size() - 1), node.definition->type);
  }
  Values operands;
  for (const Value operand : node.operands)
    operands.push_back(copy_into(group, *operand, stored, copies));
  group.body.set_source(node.source);
  return copies[node.id] = group.body.copy(node, std::move(operands));
}

Group make_group(const Node& root, const Frame& frame, const Stored& stored) {
  Group group{.result = Value(&root), .domain = frame.shape, .index = variables(frame.shape)};
  std::map<size_t, Value> copies;
  group.body.output("result", copy_into(group, root, stored, copies));
  group.result_index = group.index;
  for (const Node* view : std::views::reverse(frame.views)) {
    if (const auto& inverse = view->definition->inverse) {
      group.result_index = substitute(inverse->to, pair_up(inverse->from, group.result_index));
    }
  }
  return group;
}

}  // namespace

std::vector<Group> fuse(const Graph& graph, const Target& target, bool enabled) {
  Stored stored = enabled ? choose_stored(graph) : store_everything(graph);
  if (enabled) chain_attention(graph, target, stored);
  if (enabled && !target.gpu) chain_windows(graph, stored);
  std::vector<Group> groups;
  groups.reserve(stored.size());
  for (const auto& [id, frame] : stored) {
    const Node& node = graph.nodes()[id];
    if (!is_in_place(node)) groups.push_back(make_group(node, frame, stored));
  }
  return groups;
}

}  // namespace trivet
