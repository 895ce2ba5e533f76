// How a GEMM is cut among blocks and warps. It follows from the shape and the GPU, by
// arithmetic.
#pragma once

#include "backend/cuda/codegen/intrinsics.h"
#include "backend/cuda/gemm/operands.h"

namespace trivet::cuda {

// What one mma instruction multiplies. A warp's tile is made of these, with or without tensor
// cores.
inline constexpr int fragment_rows = 16;
inline constexpr int fragment_columns = 8;
inline constexpr int fragment_depth = 16;

/// A warpgroup takes so many rows, and so much of K at once.
inline constexpr int square_side = 64;

/// A longer K is summed in blocks. A second set of sums is dear, and up to here few layers need it.
inline constexpr int64_t block_depth = 8192;

struct Tiling {
  // A block's tile, and the part of K that one step multiplies.
  int rows;
  int columns;
  int depth;

  // How the block's warps share those.
  int row_warps;
  int column_warps;
  int depth_warps;

  int stages;      ///< How many steps' operands shared memory holds.
  int splits = 1;  ///< How many blocks share a tile's K.
  /// Whether each four warps multiply their rows together, straight from shared memory.
  bool by_warpgroups = false;
  int resident_blocks = 1;  ///< How many are meant to share a multiprocessor.

  int threads() const { return warp_size * row_warps * column_warps * depth_warps; }
  int sums_per_thread() const { return rows * columns * depth_warps / threads(); }
  /// 64 registers of sums leave enough of 128 for two blocks to share a multiprocessor.
  bool has_all_registers() const { return sums_per_thread() > 64; }
  /// How many earlier steps may still be being multiplied as one begins. Each costs a stage.
  int steps_behind() const { return by_warpgroups && stages > 3 ? 1 : 0; }
  /// How many steps are on their way at a time, if there are more of them than stages. A stage is
  /// refilled only once every warp has left it.
  int steps_ahead() const { return stages - 1 - steps_behind(); }
  /// The floats from one row of sums to the next in shared memory. An odd number of fragments puts
  /// four rows of a fragment on different banks.
  int sums_stride() const { return (columns / fragment_columns | 1) * fragment_columns; }
  int64_t sums_bytes() const { return int64_t{4} * depth_warps * rows * sums_stride(); }
  /// At least as much as the stages take, and the sums that then replace them.
  int64_t shared_bytes(int element_bytes) const;
};

/// A count to plan for. It may pick a tile, and must never drop a test of bounds.
int64_t likely(const Dim& count);

/// The tiling for up to so many rows, unless an earlier tier takes them.
struct Tier {
  Dim most_rows;
  Tiling tiling;
};

/// Several only if the rows alone are symbolic. All have blocks of one size. With
/// `batch_invariant`, all add up a row's products in one order, by one instruction.
std::vector<Tier> choose_tiers(const Gpu& gpu, const GpuGemm& gemm, bool batch_invariant);

}  // namespace trivet::cuda
