// Products and convolutions, seen as one thing: for each of a batch, a matrix of rows times a
// matrix of weights. A convolution's rows are its output pixels, and its batch is its images and
// groups.
#pragma once

#include "graph/graph.h"
#include "loop/builder.h"
#include "ops/primitives.h"

namespace trivet {

struct Contraction {
  explicit Contraction(Value anchor);

  /// The index into the batch of the item with this number.
  Dims item(loop::Builder& b, const Dim& number) const;
  /// The anchor's own index.
  Dims point(const Dims& item, const Dim& row, const Dim& column) const;
  /// The second operand's index, before packing. `k` runs along the whole depth.
  Dims weight_index(const Dims& item, const Dim& k, const Dim& column) const;
  /// Which group of packed weights an item of the batch uses.
  Dim group(const Dims& item) const { return is_conv() ? item[1] : 0; }
  Value input() const { return anchor->operands[0]; }
  Value weights() const { return anchor->operands[1]; }
  bool is_packed() const { return has_packed_weights(*anchor); }
  bool is_conv() const;
  /// Whether a row is more than one pixel of the input, or may lie in its padding.
  bool has_window() const;

  Value anchor;
  Dims batch;
  Dims rows;
  Dim columns;  ///< Of one item.
  Dim depth;
};

}  // namespace trivet
