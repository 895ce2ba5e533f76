#include "schedule/place.h"

#include <algorithm>
#include <ranges>

#include "ir/primitives/builder.h"
#include "schedule/update_in_place.h"

namespace trivet {
namespace {

/// In elements. No access gains by knowing that its address is a multiple of more.
constexpr int64_t widest_alignment = 8;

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
  Placer(const Graph& graph, Arrangements arrangements)
      : arrangements_(std::move(arrangements)), slices_(find_slices(graph)) {
    for (const StatePair& state : graph.origin.states) {
      const Values updates = updates_in_place(graph, state);
      if (!updates.empty()) add_state(updates, paged_axis(updates, state));
    }
  }

  const Placement& add(Value x) {
    if (!layout.placements.contains(x->id)) layout.placements.emplace(x->id, choose(x));
    return layout.placements.at(x->id);
  }

  Layout layout;

 private:
  /// All the steps from a state to its next value lie in one buffer.
  void add_state(const Values& updates, std::optional<int64_t> axis) {
    const Value next = updates.front();
    const auto asked = arrangements_.pages.find(next->id);
    const bool is_asked = asked != arrangements_.pages.end() && asked->second.axis == axis;
    // One whose length may change has pages in any case.
    if (!axis || (!is_asked && next.dim(*axis).is_constant())) {
      const size_t buffer = new_buffer(next, product(next.shape()));
      for (const Value x : updates)
        layout.placements[x->id] = {buffer, 0, dense_strides(x.shape())};
      return;
    }
    const Placement whole = in_pages(next, is_asked ? asked->second : PageShape{*axis});
    for (const Value x : updates) {
      layout.placements[x->id] = whole;
      if (!x->is(prim::concat)) continue;
      Placement part = whole;
      for (const Value operand : x->operands) {
        layout.placements[operand->id] = part;
        part.paging->start = part.paging->start + operand.dim(*axis);
      }
    }
  }

  Placement in_pages(Value x, const PageShape& shape) {
    const auto [axis, length, strip] = shape;
    Dims page = x.shape();
    page[axis] = length;
    Dims strides = dense_strides(page);
    const Dim strip_stride = strides[axis] * strip;
    for (int64_t later = axis + 1; later < x.rank(); ++later)
      strides[later] = strides[later] * strip;
    if (strip > 1) strides[axis] = 1;
    return {
        .buffer = new_buffer(x, ceil_div(x.dim(axis), length) * product(page)),
        .strides = strides,
        .paging = Paging{axis, length, product(page), strip > 1 ? strip : length, strip_stride}};
  }

  Placement choose(Value x) {
    if (const auto slice = slices_.find(x->id); slice != slices_.end()) {
      Placement placement = add(slice->second.whole);
      placement.offset = placement.address(slice->second.start);
      return placement;
    }
    const auto blocking = arrangements_.blockings.find(x->id);
    return blocking == arrangements_.blockings.end() ? in_rows(x) : in_blocks(x, blocking->second);
  }

  Placement in_rows(Value x) {
    Dims padded = x.shape();
    if (arrangements_.row_padding.contains(x->id))
      padded.back() = padded.back() + arrangements_.row_padding.at(x->id);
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

  Arrangements arrangements_;
  std::map<size_t, Slice> slices_;
};

}  // namespace

PlacedGroup Layout::of(const Group& group) const {
  PlacedGroup placed{group, {}};
  for (const Value x : group.arguments()) {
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

Layout place(const Graph& graph, const std::vector<Group>& groups, const ScheduleRules& rules) {
  Placer placer(graph, rules.arrange(graph, groups));
  for (const NamedValue& input : graph.inputs()) placer.add(input.value);
  for (const Group& group : groups) {
    for (const Value x : group.arguments()) placer.add(x);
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
