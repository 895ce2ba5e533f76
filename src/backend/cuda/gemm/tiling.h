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
  /// A block takes at least this much shared memory, to keep others off its multiprocessor.
  int64_t claimed_bytes = 0;

  int threads() const { return warp_size * row_warps * column_warps * depth_warps; }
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

/// Several only if the rows alone are symbolic. All have blocks of one size.
std::vector<Tier> choose_tiers(const Gpu& gpu, const GpuGemm& gemm);

}  // namespace trivet::cuda
