// Finds the Winograd tiles whose inputs span too wide a range. A tile's sums do not always show it:
// a large value may fill the norm of each pixel, and yet spoil the channels that give it no weight.
#pragma once

#include "backend/gemm.h"
#include "backend/kernel_builder.h"

namespace trivet::cpu {

/// Each pixel of a tile gets rounding errors of some 2e-7 times the norm of all the points. Up to
/// this ratio of the squares, that is under 1e-4 of the pixel's own norm. Noise has about 2^10.
inline constexpr double widest_range = 0x1p17;

/// Judges by cells. A cell is the `energy` of one pixel in the channels that share a lane, or 0 for
/// padding. Single elements would not do, since a few of any tile's are tiny by chance.
class Outliers {
 public:
  /// A block has up to this many `tiles`.
  Outliers(KernelBuilder& b, const Gemm& gemm, const Dim& tiles, int lanes);

  /// In how many lanes a pixel's channels are read.
  int lanes() const { return lanes_; }
  /// A variable for the cells of a pixel, which is padding if `margin` is negative.
  loop::Value start_cells(const Dim& margin) const;
  void add(const loop::Value& cells, const loop::Value& channels, const Lanes& lanes) const;
  /// Columns are counted along the image, so that neighbouring tiles share theirs.
  void note(int64_t line, const Dim& column, const loop::Value& cells) const;
  /// Decides for a tile of the block, once its columns have been noted.
  void judge(const Dim& tile, const Dim& first_column) const;
  loop::Value lie_in(const Dim& tile) const;

 private:
  loop::Value number(double x) const { return b_.constant(make_scalar(DType::F32, x)); }
  loop::Value less(const loop::Value& x, const loop::Value& y) const {
    return b_.apply(Op::Less, {x, y});
  }
  loop::Value select(const loop::Value& is, const loop::Value& x, const loop::Value& y) const {
    return b_.apply(Op::Select, {is, x, y});
  }

  loop::Value cells_at(const Dim& line, const Dim& column) const;
  /// `body` gets the cells of each pixel of a line.
  void for_lines(const Dim& first_column,
                 const std::function<void(const std::vector<loop::Value>&)>& body) const;
  loop::Value peak_of(const Dim& first_column) const;

  KernelBuilder& b_;
  bool is_pruned_;
  int64_t lines_;
  int64_t columns_;
  int64_t ring_length_;  ///< In columns.
  int lanes_;
  loop::Value cells_;
  loop::Value verdicts_;
};

}  // namespace trivet::cpu
