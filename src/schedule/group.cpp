#include "schedule/group.h"

#include "ir/expr/shape.h"
#include "ir/graph/text.h"

namespace trivet {

Values Group::nodes_of(Role role) const {
  Values found;
  for (const Node& node : body.nodes()) {
    if (node.role == role) found.emplace_back(&node);
  }
  return found;
}

Values Group::results() const {
  Values all = side_results;
  for (const RunningMaximum& maximum : maxima) all.push_back(maximum.value);
  all.push_back(result);
  return all;
}

Values Group::arguments() const {
  Values all = inputs;
  for (const Value x : results()) all.push_back(x);
  return all;
}

Dim Placement::address(const Dims& index) const {
  if (paging) {
    Dims within = index;
    const Dim position = paging->start + index[paging->axis];
    within[paging->axis] = position % paging->strip;
    const Dim strip = position / paging->strip;
    const int64_t strips = paging->length / paging->strip;
    return strip / strips * paging->stride + strip % strips * paging->strip_stride +
           dot(within, strides);
  }
  if (!blocking) return offset + dot(index, strides);
  const auto& [rows, columns] = *blocking;
  const Dim& width = strides.end()[-2];
  const Dim row = dot(part(index, 0, -1), part(strides, 0, -1)) / width;
  const Dim& column = index.back();
  return offset + (row / rows * width + column / columns * columns) * rows + row % rows * columns +
         column % columns;
}

std::string signature(const PlacedGroup& placed) {
  std::string text = to_text(placed.group.body, {.sources = false});
  for (const Placement& placement : placed.placements) {
    text += fmt::format("{} up to {}+{}\n", placement.offset, placement.offset.range().max,
                        to_text(placement.strides));
    if (const auto& block = placement.blocking)
      text += fmt::format("in {} by {}\n", block->rows, block->columns);
    if (const auto& page = placement.paging)
      text += fmt::format("in pages {} {} {} {} {}\n", page->axis, page->length, page->strip,
                          page->stride, page->start);
  }
  for (const auto& [value, output] : placed.group.maxima)
    text += fmt::format("{} maximum of {}\n", value.dtype(), output);
  // A GPU's kernel may read constants before the kernels ahead of it have ended.
  for (const Value input : placed.group.inputs) text += input->is(prim::constant) ? 'c' : 'v';
  return text + to_text(placed.group.domain);
}

std::string to_text(const Group& group) {
  const auto list = [](const Values& values) {
    std::vector<std::string> names;
    for (const Value x : values) names.push_back(fmt::format("v{}", x->id));
    return fmt::to_string(fmt::join(names, ", "));
  };
  return fmt::format("{} = group({}) over {} {}", list(group.results()), list(group.inputs),
                     to_text(group.domain), group.body);
}

}  // namespace trivet
