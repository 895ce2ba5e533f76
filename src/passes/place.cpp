#include "passes/place.h"

#include <ranges>

#include "ops/ops.h"
#include "passes/choose_blockings.h"
#include "passes/storage.h"
#include "support/memory.h"

namespace trivet {
namespace {

/// Rows that lie a multiple of this many bytes apart fall into the same few sets of a cache.
constexpr int64_t aliasing_stride = 2048;

/// The values whose rows must follow each other without a gap, by id: those that the caller or
/// control flow sees, and those that some view reads across the ends of rows.
std::vector<bool> must_be_dense(const Graph& graph) {
  std::vector<bool> dense = find_exposed(graph);
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (node.role == Role::Leaf) dense[node.id] = true;
    if (node.role != Role::View || node.operands.empty()) continue;
    const Value operand = node.operands[0];
    const Value result(&node);
    const bool keeps_rows =
        operand.rank() > 0 && result.rank() > 0 && operand.size(-1) == result.size(-1);
    if (dense[node.id] || (node.is(prim::reshape) && !keeps_rows)) dense[operand->id] = true;
  }
  return dense;
}

void add_buffer(Layout& layout, Value value, bool dense) {
  if (layout.placements.contains(value->id)) return;
  const auto element = static_cast<int64_t>(size_of(value.dtype()));
  Dims padded = value.shape();
  if (!dense && value.rank() >= 2 && value.size(-1) * element % aliasing_stride == 0) {
    padded.back() = padded.back() + cache_line / element;
  }
  layout.placements[value->id] = {layout.buffers.size(), 0, dense_strides(padded)};
  layout.buffers.push_back({value, product(padded) * element});
}

void add_blocked_buffer(Layout& layout, Value value, const Blocking& blocking) {
  const Dim rows = product(part(value.shape(), 0, -1));
  const Dim bands = rows == blocking.rows ? 1 : ceil_div(rows, blocking.rows);
  layout.placements[value->id] = {layout.buffers.size(), 0, dense_strides(value.shape()), blocking};
  const auto element = static_cast<int64_t>(size_of(value.dtype()));
  layout.buffers.push_back({value, bands * blocking.rows * value.size(-1) * element});
}

}  // namespace

PlacedGroup Layout::of(const Group& group) const {
  PlacedGroup placed{group, {}};
  for (const Value input : group.inputs) placed.placements.push_back(placements.at(input->id));
  placed.placements.push_back(placements.at(group.result->id));
  return placed;
}

Layout place(const Graph& graph, const std::vector<Group>& groups, const Target& target) {
  const std::vector<bool> dense = must_be_dense(graph);
  const std::map<size_t, Blocking> blockings = choose_blockings(graph, groups, target);
  Layout layout;
  for (const NamedValue& input : graph.inputs()) add_buffer(layout, input.value, true);
  for (const Group& group : groups) {
    for (const Value input : group.inputs) add_buffer(layout, input, dense[input->id]);
    const auto blocking = blockings.find(group.result->id);
    if (blocking != blockings.end()) {
      add_blocked_buffer(layout, group.result, blocking->second);
    } else {
      add_buffer(layout, group.result, dense[group.result->id]);
    }
  }
  for (const Node& node : graph.nodes()) {
    if (node.is(prim::result)) add_buffer(layout, Value(&node), true);
    if (!node.is_control()) continue;
    for (const Value operand : node.operands) add_buffer(layout, operand, true);
  }
  for (const NamedValue& output : graph.outputs()) add_buffer(layout, output.value, true);
  return layout;
}

}  // namespace trivet
