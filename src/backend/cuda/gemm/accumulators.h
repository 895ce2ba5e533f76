// A block's tile of sums, in its warps' registers. They lie as mma wants them, also without tensor
// cores: of each fragment, thread t has columns 2*(t%4) and the next, in rows t/4 and t/4 + 8.
#pragma once

#include "backend/accumulator.h"
#include "backend/cuda/gemm/operand_tile.h"
#include "backend/cuda/gemm/tiling.h"

namespace trivet::cuda {

/// An operand's tile, and the shared memory that holds it.
struct Staged {
  const OperandTile& tile;
  loop::Value memory;

  loop::Value at(const Dim& line, const Dim& k) const { return tile.at(memory, line, k); }
};

/// Vectors of four floats, by row and column.
using Fragments = std::vector<std::vector<loop::Value>>;

class Accumulators {
 public:
  /// The sums start from 0, and take up to `steps` steps.
  Accumulators(KernelBuilder& b, const Tiling& tiling, bool on_tensor_cores, const Dim& steps);

  /// Adds one step's matmuls. Warpgroups only start to, and `finish` waits for them.
  void multiply(const Staged& left, const Staged& right);
  void finish();
  /// As the above on tensor cores, where the left operand is the warp's sums of another matmul.
  void multiply(const Fragments& left, const Staged& right);
  /// Multiplies the sums of one row of fragments by `factors`, lane by lane.
  void scale(size_t row, const loop::Value& factors);
  Fragments totals();
  /// Writes the sums to `Tiling::sums_bytes` of shared memory, where `read_sums` finds them.
  void store(const loop::Value& memory);

  // Where in the tile the thread's sums lie.

  size_t row_fragments() const { return rows_.size(); }
  std::pair<Dim, Dim> rows_of_warp() const { return {rows_[0], rows_.back() + fragment_rows}; }
  Dim row(size_t fragment, int half) const { return rows_[fragment] + lane_ / 4 + 8 * half; }
  /// The first of two.
  Dim column(size_t fragment) const { return columns_[fragment] + lane_ % 4 * 2; }

 private:
  /// By its number among the rows, and where it begins in the warp's part of K.
  using LeftFragment = std::function<loop::Value(size_t, int)>;

  Fragments new_sums();
  loop::Value total(size_t row, size_t column);
  void end_block();
  void multiply_fragments(const Staged& right, const Dim& first, int depth,
                          const LeftFragment& left);
  void multiply_squares(const Staged& right, const LeftFragment& left);
  void multiply_floats(const Staged& left, const Staged& right, const Dim& k);
  std::vector<loop::Value> column_fragments(const Staged& right, const Dim& k);
  std::vector<loop::Value> column_pairs(const Staged& right, const Dim& column, const Dim& k);
  loop::Value load_floats(const loop::Value& from, int count);

  KernelBuilder& b_;
  Tiling tiling_;
  bool on_tensor_cores_;
  Dim lane_;  ///< The thread's number in its warp.
  // The warp's part of the tile: where each of its fragments begins.
  Dims rows_;
  Dims columns_;
  Dim depth_warp_;
  Fragments sums_;              ///< Variables.
  loop::Value warpgroup_sums_;  ///< Or else one variable for them all.
  // A long K is summed in blocks. Their total is float32 too, for want of registers.
  Fragments earlier_blocks_;
  std::optional<Countdown> countdown_;
};

/// The sums of `lanes` columns, added up in a fixed order over the warps that shared K.
loop::Value read_sums(KernelBuilder& b, const Tiling& tiling, const loop::Value& memory,
                      const Dim& row, const Dim& column, int lanes);

}  // namespace trivet::cuda
