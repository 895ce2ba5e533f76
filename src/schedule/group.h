// What fusion and placement hand to a back end.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph/graph.h"

namespace trivet {

/// The greatest of all the elements that a group stores of one of its outputs, with their bits read
/// as integers. A group ahead of it stores the least such integer, which the tasks then raise.
struct RunningMaximum {
  Value value;    ///< Of the outer graph.
  size_t output;  ///< The number of the body's.
};

/// The nodes that make one kernel. It holds at most one anchor, or any number of reductions over
/// the same rows, or else is a chain: a matmul and the attention after it, two matmuls with such
/// reductions between them, or a convolution and the window after it. Each node but a view has one
/// value for each point of the domain, or of the domain of its own link of a chain.
struct Group {
  GroupKind kind = GroupKind::Elementwise;
  Graph body;  ///< Has an input for each of `inputs`. Its outputs are the result, and any others.
  Values inputs;  ///< The stored values of the outer graph that it reads.
  Value result;   ///< The value of the outer graph that it stores.
  /// What a group with reductions stores besides. Each has the shape of their rows, or of their
  /// results.
  Values side_results;
  std::vector<RunningMaximum> maxima;
  size_t turn = 0;  ///< The id of the node at which it is launched.

  /// The kernel runs over `domain`, which is the shape of its anchor, of its reductions' operands
  /// or results, or of its result. The element for the point `index` belongs at `result_index`.
  Dims domain;
  Dims index;
  Dims result_index;

  Values nodes_of(Role role) const;
  /// The side results, the maxima, and then the result.
  Values results() const;
  /// What its kernel is given: the inputs, and then those.
  Values arguments() const;
};

/// Rows that are interleaved for a microkernel follow each other in runs of this many elements.
inline constexpr int interleaved_run = 8;

/// A value's rows, in blocks. Each row block is stored a block of columns at a time.
struct Blocking {
  Dim rows;
  int64_t columns;
};

/// One axis of a state, in pages that each hold all of the other axes. So it grows at its end.
struct Paging {
  int64_t axis;
  int64_t length;  ///< Of a page, along the axis.
  Dim stride;      ///< From one page to the next.
  int64_t strip;   ///< So many positions go by the placement's stride. It divides the length.
  Dim strip_stride;
  Dim start;  ///< Where along the axis this value's part of the state begins.
};

/// Where a stored value's elements are. The offset and the strides count elements.
struct Placement {
  size_t buffer = 0;
  Dim offset;
  Dims strides;
  std::optional<Blocking> blocking;  ///< Rearranges what `strides`, which are then dense, describe.
  std::optional<Paging> paging;      ///< Then `strides` are those within a page.

  Dim address(const Dims& index) const;
};

/// A group, with the placements of its arguments.
struct PlacedGroup {
  const Group& group;
  std::vector<Placement> placements;
  /// The sizes that stand in for the placements' offsets, with their values in this launch. One
  /// kernel thus serves all slices of a buffer.
  Bindings offsets;
};

/// The same for two groups exactly when one kernel can serve both.
std::string signature(const PlacedGroup& placed);

/// For `--emit fused`.
std::string to_text(const Group& group);

}  // namespace trivet
