// How a contraction is cut up to fit the registers and the caches. It is all arithmetic on the
// target and the sizes, and never depends on the number of threads.
#pragma once

#include <vector>

#include "backend/cpu/contraction.h"
#include "target/target.h"

namespace trivet::cpu {

RegisterTile choose_tile(const Target& target, const Contraction& problem);

/// The rows of one item of the batch, in blocks whose lengths differ by at most one.
struct RowBlocks {
  RowBlocks(const Target& target, const Contraction& problem, const RegisterTile& tile);

  Dim rows;
  Dim count;
  int64_t longest;
  /// The heights that tiles can have, tallest first. Tiles of two neighbouring heights cover any
  /// number of rows exactly, so none does work that is thrown away.
  std::vector<int> tile_heights;
};

/// A short depth is one block. A longer one is cut at each tap, and each run into equal chunks.
struct DepthBlocks {
  DepthBlocks(const Target& target, const RegisterTile& tile, const RowSource& source);

  /// Where a block starts, along the whole depth.
  Dim start(const Dim& block) const { return first_tap(block) * run + start_in_run(block); }
  Dim first_tap(const Dim& block) const { return block / chunks; }
  Dim start_in_run(const Dim& block) const { return block % chunks * chunk; }
  /// How much of each of its runs a block has.
  Dim length(const Dim& block) const { return min(run - start_in_run(block), chunk); }

  Dim count;
  Dim taps;  ///< In each block.
  Dim run;
  Dim chunks;  ///< In each run.
  Dim chunk;
};

/// How many panels keep their partial sums at once, when the depth is more than one block. Each
/// block of the rows is then fetched once for all of them.
inline constexpr int64_t panels_per_group = 8;

}  // namespace trivet::cpu
