#include "schedule/place.h"

#include <algorithm>
#include <ranges>

#include "backend/cpu/passes/choose_blockings.h"
#include "ir/primitives/builder.h"
#include "passes/analysis/patterns.h"
#include "schedule/concat_in_place.h"
#include "schedule/materialise.h"
#include "support/memory.h"

namespace trivet {
namespace {

/// Rows that lie a multiple of this many bytes apart fall into the same few sets of a cache.
constexpr int64_t aliasing_stride = 2048;

/// In elements. No access gains by knowing that its address is a multiple of more.
constexpr int64_t widest_alignment = 8;

/// The values whose rows must follow each other without a gap, by id: those that the caller or
/// control flow sees, and those that some view reads across the ends of rows.
std::vector<bool> must_be_dense(const Graph& graph) {
  std::vector<bool> dense = find_escaping(graph);
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (node.role == Role::Leaf) dense[node.id] = true;
    if (!views_operand(node)) continue;
    if (dense[node.id] || (node.is(prim::reshape) && !shows_whole_rows(node)))
      dense[node.operands[0]->id] = true;
  }
  return dense;
}

/// Where a part of a concat in place lies in the outermost such concat.
struct Slice {
  Value whole;
  Dims start;
};

/// By the id of the part.
std::map<size_t, Slice> find_slices(const Graph& graph) {
  std::map<size_t, Slice> slices;
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (!is_in_place(node)) continue;
    const Value concat(&node);
    Slice next = slices.contains(node.id) ? slices[node.id] : Slice{concat, Dims(concat.rank())};
    const int64_t axis = node.as<attr::Concat>().axis;
    for (const Value operand : node.operands) {
      slices[operand->id] = next;
      next.start[axis] = next.start[axis] + operand.dim(axis);
    }
  }
  return slices;
}

class Placer {
 public:
  Placer(const Graph& graph, const std::vector<Group>& groups, const Target& target)
      : dense_(graph.nodes().size(), true), slices_(find_slices(graph)) {
    if (target.gpu) return;  // Padded rows and blocks serve a CPU's caches.
    dense_ = must_be_dense(graph);
    blockings_ = choose_blockings(graph, groups, target);
  }

  const Placement& add(Value x) {
    if (!layout.placements.contains(x->id)) layout.placements.emplace(x->id, choose(x));
    return layout.placements.at(x->id);
  }

  Layout layout;

 private:
  Placement choose(Value x) {
    if (const auto slice = slices_.find(x->id); slice != slices_.end()) {
      Placement placement = add(slice->second.whole);
      placement.offset = placement.address(slice->second.start);
      return placement;
    }
    const auto blocking = blockings_.find(x->id);
    return blocking == blockings_.end() ? in_rows(x) : in_blocks(x, blocking->second);
  }

  Placement in_rows(Value x) {
    const auto element = static_cast<int64_t>(size_of(x.dtype()));
    Dims padded = x.shape();
    if (!dense_[x->id] && x.rank() >= 2 && x.dim(-1) * element % aliasing_stride == 0)
      padded.back() = padded.back() + cache_line / element;
    return {new_buffer(x, product(padded)), 0, dense_strides(padded)};
  }

  Placement in_blocks(Value x, const Blocking& blocking) {
    const Dim rows = product(part(x.shape(), 0, -1));
    const Dim row_blocks = rows == blocking.rows ? 1 : ceil_div(rows, blocking.rows);
    return {new_buffer(x, row_blocks * blocking.rows * x.dim(-1)), 0, dense_strides(x.shape()),
            blocking};
  }

  size_t new_buffer(Value x, const Dim& elements) {
    layout.buffers.push_back({x, elements * static_cast<int64_t>(size_of(x.dtype()))});
    return layout.buffers.size() - 1;
  }

  std::vector<bool> dense_;
  std::map<size_t, Slice> slices_;
  std::map<size_t, Blocking> blockings_;
};

}  // namespace

PlacedGroup Layout::of(const Group& group) const {
  PlacedGroup placed{group, {}};
  Values values = group.inputs;
  values.push_back(group.result);
  for (const Value x : values) {
    Placement& placement = placed.placements.emplace_back(placements.at(x->id));
    if (placement.offset == 0) continue;
    // The kernel still knows how the slice is aligned, and that its addresses are not huge.
    int64_t unit = widest_alignment;
    while (placement.offset % unit != 0) unit /= 2;
    const int64_t most = std::min(buffers[placement.buffer].bytes.range().max / unit, max_dim);
    const Dim units =
        Dim::symbol(fmt::format("offset.{}", placed.placements.size() - 1), {0, most});
    placed.offsets.emplace_back(units, placement.offset / unit);
    placement.offset = units * unit;
  }
  return placed;
}

Layout place(const Graph& graph, const std::vector<Group>& groups, const Target& target) {
  Placer placer(graph, groups, target);
  for (const NamedValue& input : graph.inputs()) placer.add(input.value);
  for (const Group& group : groups) {
    for (const Value input : group.inputs) placer.add(input);
    placer.add(group.result);
  }
  for (const Node& node : graph.nodes()) {
    if (node.is(prim::result)) placer.add(Value(&node));
    if (!node.is_control()) continue;
    for (const Value operand : node.operands) placer.add(operand);
  }
  for (const NamedValue& output : graph.outputs()) placer.add(output.value);
  return std::move(placer.layout);
}

}  // namespace trivet
