// One step's part of an operand, in shared memory. The block's threads bring it there together, in
// chunks of 16 bytes. What lies outside the operand, or in a convolution's padding, becomes zeros.
#pragma once

#include "backend/cuda/gemm/operands.h"
#include "backend/kernel_builder.h"

namespace trivet::cuda {

class OperandTile {
 public:
  /// The left operand's chunks always run along K. The right one's run as it is stored.
  enum class Side : uint8_t { Left, Right };

  /// A swizzled tile is made of the squares that wgmma takes.
  OperandTile(KernelBuilder& b, Operand operand, Side side, int lines, int depth, int threads,
              bool is_swizzled = false);

  int64_t bytes() const;
  /// Of any tile of that size.
  static int64_t most_bytes(int lines, int depth, int element_bytes);
  DType type() const { return operand_.type(); }
  /// Whether a chunk is part of one line, or else has an element of several.
  bool runs_along_depth() const { return along_depth_; }
  bool is_swizzled() const { return is_swizzled_; }
  /// Whether no kernel writes what the tile is made from.
  bool is_constant() const;

  /// The address of an element, where the tile lies at `memory`.
  loop::Value at(const loop::Value& memory, const Dim& line, const Dim& k) const;

  /// Fills the tile, or starts the copies that do.
  void stage(const loop::Value& memory, const Dim& first_line, const Dim& first_k) const;

 private:
  /// From the slowest to the fastest.
  enum class Way : uint8_t {
    Elements,  ///< Each is computed on its own, as for an image of three channels.
    Vectors,   ///< A chunk is computed at once.
    Halves,    ///< Each half of a chunk is copied, as for an image of four channels of 16 bits.
    Copies,    ///< A chunk lies in memory as it is, and need not pass through registers.
  };

  Way way_along(bool depth) const;
  Way way_for(bool depth, int elements) const;
  /// The elements that a thread brings at once.
  int piece() const { return way_ == Way::Halves ? chunk_ / 2 : chunk_; }
  bool is_copied() const { return way_ >= Way::Halves; }
  Dim position(const Dim& line, const Dim& k) const;
  std::pair<Dim, Dim> chunk_start(const Dim& number) const;
  Element element(const Dim& line, const Dim& k) const;
  loop::Value all_hold(const Dims& conditions) const;
  loop::Value compute(const Element& element, int lanes) const;
  loop::Value compute_chunk(const Dim& line, const Dim& k) const;
  void stage_chunk(const loop::Value& to, const Dim& line, const Dim& k) const;

  KernelBuilder& b_;
  Operand operand_;
  int lines_;
  int depth_;
  int threads_;
  int chunk_;  ///< In elements.
  bool is_swizzled_;
  bool along_depth_;
  Way way_;
  // Where chunks run across lines: how many lie side by side, and how far apart their rows are.
  int panel_;
  int panel_stride_;
};

}  // namespace trivet::cuda
