// Multiplies rounded rows by weights in a BlockFormat, which it unpacks in registers. That costs
// under a tenth of a tall tile's time, so one microkernel serves a single row and a prompt alike.
//
// Each span of K is summed exactly, in integers. Those sums are scaled and added up as floats, in
// their order. So a row gives the same bits in a tile of any height.
#pragma once

#include "backend/cpu/gemm/block_reader.h"
#include "backend/cpu/gemm/microkernel.h"
#include "backend/cpu/gemm/rounded_rows.h"

namespace trivet::cpu {

/// Whether it can multiply rows that are rounded in such blocks by such weights. Zeros that differ
/// by block must also be codes.
bool multiplies_integers(const BlockFormat& format, int64_t row_block);

class BlockMicrokernel {
 public:
  /// Some rows against one panel.
  struct Tile {
    loop::Value panel;
    std::vector<loop::Value> rows;
    loop::Value sums;  ///< Where they go, as rows of the panel's width.
    /// It fetches a `share` of a panel's bytes from here on, at an even pace.
    loop::Value ahead;
    Dim share;
  };

  BlockMicrokernel(KernelBuilder& b, const Cpu& target, const BlockReader& weights);

  void multiply(const RoundedRows& rows, const Tile& tile) const;

  /// With the panel's width, and the tallest tile.
  Microkernel shape;
  int64_t zero;  ///< Of the bytes that it multiplies by.

 private:
  class Strip;

  KernelBuilder& b_;
  const BlockReader& weights_;
  int registers_;
  int accumulators_;  ///< How many vectors of integer sums fit the registers.
  bool has_dots_;     ///< Whether one instruction adds four products to an int32.
  int64_t greatest_;  ///< Of the bytes that it multiplies by.
  bool flips_sign_;   ///< Whether they are made signed for it.
};

}  // namespace trivet::cpu
