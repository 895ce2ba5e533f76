// A constant matrix in a BlockFormat, and how one is made.
#pragma once

#include <span>

#include "ir/primitives/block_matmul.h"

namespace trivet {

/// Writes one column's share of a group. Each `k` counts from the group's start.
class GroupWriter {
 public:
  using Run = std::span<const uint8_t, BlockLayout::run>;

  GroupWriter(const BlockLayout& layout, std::byte* group, int64_t column)
      : layout(layout), group_(group), column_(column) {}

  void set_codes(int64_t k, Run codes) const;
  /// `value` is of the parameter's type, and may be misaligned.
  void set(const BlockLayout::Parameter& which, int64_t k, const void* value) const;

  const BlockLayout& layout;

 private:
  std::byte* group_;
  int64_t column_;
};

struct BlockWeights {
  /// Writes all of one of a column's groups.
  using WriteGroup = std::function<void(const GroupWriter&, int64_t column, int64_t group)>;

  /// It is lazy. For each pass over the weights it calls `open`, and then what that gives, column
  /// by column.
  static BlockWeights make(const attr::UnpackBlocks& form, const std::function<WriteGroup()>& open);
  /// Nothing unless `x`, which is [depth, columns], shows such a matrix.
  static std::optional<BlockWeights> of(Value x);
  /// Side by side. Each `can_precede` the next.
  static BlockWeights concatenated(const std::vector<BlockWeights>& parts);

  bool can_precede(const BlockWeights& other) const;
  /// As [columns, depth].
  Value add_to(Graph& graph) const;

  attr::UnpackBlocks form;
  Constant packed;
};

}  // namespace trivet
