// Matmuls and convolutions, seen as one thing: for each item of a batch, an M by K matrix A times a
// K by N matrix B, the weights. A convolution's rows are its output pixels, its K is its window and
// its input channels, and its batch is its images and groups.
#pragma once

#include "ir/graph/graph.h"
#include "ir/loop/builder.h"
#include "ir/primitives/primitives.h"
#include "ir/primitives/winograd.h"

namespace trivet {

struct Gemm {
  explicit Gemm(Value anchor);

  /// Makes one item of all of a convolution's images, so that they share each pass over the
  /// weights.
  void join_images();

  /// The index into the batch of the item with this number.
  Dims item(loop::Builder& b, const Dim& number) const;
  /// The anchor's index but for its last axis, or the index of one of Winograd's tiles.
  Dims position(const Dims& item, const Dim& row) const;
  /// The anchor's own index.
  Dims point(const Dims& item, const Dim& row, const Dim& column) const;
  /// The second operand's index, before packing. `step` runs along all of K.
  Dims weight_index(const Dims& item, const Dim& step, const Dim& column) const;
  /// Which group of packed weights an item of the batch uses.
  Dim group(const Dims& item) const { return is_conv() ? item[1] : 0; }
  Value input() const { return operands[0]; }
  Value weights() const { return operands[1]; }
  /// Null but for a GEMM whose steps have an order. Its K is that of its weights.
  Value order() const;
  /// Null but for a float convolution by int8 weights that have zeros.
  Value weight_zeros() const;
  /// Of a convolution's input, in one group.
  Dim channels() const { return input().dim(-1) / batch[1]; }
  /// How many elements a row of A has.
  Dim row_length() const { return order() ? input().dim(-1) : k; }
  bool is_packed() const { return has_packed_weights(*anchor); }
  /// These two are of packed weights.
  int64_t kr() const { return packing_of(*anchor).kr.value_or(1); }
  int64_t panel_width() const { return weights().dim(-1).value() / kr(); }
  /// Set for a matmul that may skip zeros.
  std::optional<int64_t> sparse_width() const {
    return anchor->is(prim::matmul) ? anchor->as<attr::Matmul>().sparse : std::nullopt;
  }
  bool is_conv() const;
  bool has_joined_groups() const { return is_conv() && anchor->as<attr::Conv>().joined; }
  /// Whether a row is more than one pixel of the input, may lie in its padding, or ends within a
  /// step.
  bool has_window() const;
  /// Not negative where a convolution's input has `pixel`, which is not padding.
  Dim margin(const Dims& pixel) const;

  Value anchor;
  Values operands;  ///< The anchor's, or what holds the same numbers in another type.
  Dims batch;
  Dims m;  ///< The axes that the rows run over.
  Dim n;   ///< Of one item.
  Dim k;
  /// If there are any, a row is a tile of pixels, and has a sum for each point: see `points`.
  std::vector<WinogradAxis> winograd;
  int64_t points = 1;  ///< The equal parts of K that are summed apart.
};

}  // namespace trivet
