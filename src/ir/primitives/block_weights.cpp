#include "ir/primitives/block_weights.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace trivet {
namespace {

using Steps = std::array<uint32_t, BlockLayout::steps>;

/// With `bits` known, this is a few shifts for each word.
template <int bits>
void write_plane(const Steps& steps, int place, std::byte* to) {
  constexpr int per_word = 8 / bits;
  constexpr uint32_t mask = 0x01010101U * ((1U << bits) - 1);
  for (int first = 0; first < BlockLayout::steps; first += per_word) {
    uint32_t word = 0;
    for (int i = 0; i < per_word; ++i) word |= (steps[first + i] >> place & mask) << (i * bits);
    std::memcpy(to, &word, sizeof(word));
    to += BlockLayout::width * sizeof(word);
  }
}

}  // namespace

void GroupWriter::set_codes(int64_t k, Run codes) const {
  Steps steps;
  std::memcpy(steps.data(), codes.data(), sizeof(steps));
  for (const BlockLayout::Plane& plane : layout.planes) {
    std::byte* to = group_ + layout.run_at(k) + plane.offset + column_ * BlockLayout::step;
    switch (plane.bits) {
      case 1: write_plane<1>(steps, plane.place, to); break;
      case 2: write_plane<2>(steps, plane.place, to); break;
      case 4: write_plane<4>(steps, plane.place, to); break;
      default: write_plane<8>(steps, plane.place, to);
    }
  }
}

void GroupWriter::set(const BlockLayout::Parameter& which, int64_t k, const void* value) const {
  std::memcpy(group_ + which.at(k, column_), value, size_of(which.type));
}

BlockWeights BlockWeights::make(const attr::UnpackBlocks& form,
                                const std::function<WriteGroup()>& open) {
  const BlockLayout layout(form.format);
  const Integers shape = layout.shape(form.columns, form.depth);
  const auto fill = [=](std::byte* to) {
    const int64_t panel_bytes = shape[1] * layout.group_bytes;
    std::fill_n(to + (shape[0] - 1) * panel_bytes, panel_bytes, std::byte{0});
    const WriteGroup write = open();
    for (int64_t column = 0; column < form.columns; ++column) {
      std::byte* panel = to + column / BlockLayout::width * panel_bytes;
      for (int64_t group = 0; group < shape[1]; ++group)
        write({layout, panel + group * layout.group_bytes, column % BlockLayout::width}, column,
              group);
    }
  };
  return {form, Constant(DType::U32, shape, fill)};
}

std::optional<BlockWeights> BlockWeights::of(Value x) {
  if (!x->is(prim::transpose) || x->as<attr::Transpose>().order != Integers{1, 0})
    return std::nullopt;
  const Value table = x->operands[0];
  if (!table->is(prim::unpack_blocks) || !table->operands[0]->is(prim::constant))
    return std::nullopt;
  return BlockWeights{table->as<attr::UnpackBlocks>(), table->operands[0]->constant};
}

BlockWeights BlockWeights::concatenated(const std::vector<BlockWeights>& parts) {
  attr::UnpackBlocks form = parts.front().form;
  form.columns = 0;
  std::vector<Constant> panels;
  for (const BlockWeights& each : parts) {
    form.columns += each.form.columns;
    panels.push_back(each.packed);
  }
  return {form, Constant::concatenated(std::move(panels), 0)};
}

bool BlockWeights::can_precede(const BlockWeights& other) const {
  return form.format == other.form.format && form.columns % BlockLayout::width == 0;
}

Value BlockWeights::add_to(Graph& graph) const {
  return graph.add(prim::unpack_blocks, {graph.constant(packed)}, form);
}

}  // namespace trivet
