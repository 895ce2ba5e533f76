// How a GEMM is cut up to fit the registers and the caches. It is all arithmetic on the
// target and the sizes, and never depends on the number of threads.
#pragma once

#include <vector>

#include "backend/cpu/gemm/a_loader.h"
#include "target/cpu.h"

namespace trivet::cpu {

/// One of the tiles that cover a block of rows.
struct RowTile {
  Dim number;
  Dim count;  ///< Of the block's tiles.
  Dim start;  ///< Within the block.
  Dim height;
};

/// Where there are few panels, blocks of rows are shortened to make this many tasks.
inline constexpr int64_t enough_tasks = 8;

/// The most rows that a block should have.
int64_t row_limit(const Cpu& target, const Gemm& gemm, const Microkernel& microkernel);
/// How far that may be lowered, before fetching the weights outlasts multiplying by them.
int64_t least_row_limit(const Cpu& target, const Gemm& gemm, const Microkernel& microkernel);

/// Whether a tile that is alone reads its weights in four streams, which come from memory sooner
/// than one.
bool reads_in_streams(const Cpu& target, const Gemm& gemm, const Microkernel& microkernel);

/// The rows of one item of the batch, in blocks.
struct RowBlocks {
  /// Gives a block's first row, and the one after its last. No block is empty.
  using Bounds = std::function<std::pair<Dim, Dim>(const Dim&)>;

  RowBlocks(Dim rows, Dim count, Dim longest, const Microkernel& microkernel, Bounds bounds);
  /// Blocks whose numbers of tiles differ by at most one.
  static RowBlocks even(const Dim& rows, int64_t limit, const Microkernel& microkernel);

  /// A block's first row, and how many it has.
  std::pair<Dim, Dim> span(loop::Builder& b, const Dim& block) const;
  void for_tiles(loop::Builder& b, const Dim& row_count,
                 const std::function<void(const RowTile&)>& body) const;
  /// Emits `body` for each height that a tile can have, and branches to that of `tile`.
  void at_height(loop::Builder& b, const RowTile& tile, const std::function<void(int)>& body) const;

  Dim rows;
  Dim count;
  Dim longest;
  int tile_rows;
  Bounds bounds;
  /// The heights that tiles can have, tallest first. Tiles of two neighbouring heights cover any
  /// number of rows exactly, so none does work that is thrown away.
  std::vector<int> tile_heights;
};

/// What one call of a kernel does with a block of rows, where each task is a panel against a block.
struct RowBlockTasks {
  Dim block;
  Dim is_new;  ///< Negative if the thread's call before this one left the block packed.
  Dim first_panel;
  Dim panels;
};

void for_row_blocks(loop::Builder& b, const Dim& blocks, const Dim& panels,
                    const std::function<void(const RowBlockTasks&)>& body);

/// A block of K is as many whole taps as fit, or else an equal chunk of one tap's run.
struct KBlocks {
  /// A chunk is a multiple of `span`, which is a power of two.
  KBlocks(const Cpu& target, const Microkernel& microkernel, const ALoader& a, int64_t span);
  /// Blocks of so many whole taps.
  KBlocks(const ALoader& a, int64_t taps);

  /// Where a block starts, along all of K.
  Dim start(const Dim& block) const { return first_tap(block) * run + start_in_run(block); }
  Dim first_tap(const Dim& block) const { return block / chunks * taps; }
  Dim taps_in(const Dim& block) const {
    return all_taps % taps == 0 ? taps : min(all_taps - first_tap(block), taps);
  }
  Dim start_in_run(const Dim& block) const { return block % chunks * chunk; }
  /// How much of each of its runs a block has.
  Dim length(const Dim& block) const { return min(run - start_in_run(block), chunk); }

  Dim count;
  Dim all_taps;
  Dim taps;  ///< In each block but the last.
  Dim run;
  Dim chunks;  ///< In each run.
  Dim chunk;
};

/// Attention's blocks. A panel of keys or values is read once for this many queries, whose scores
/// stay in the second-level cache for some thousands of keys.
inline constexpr int64_t queries_per_block = 48;

/// The softmax is taken over segments of so many keys, which start at its multiples. Each is a page
/// of a cache, so that decoding reads that from front to back.
inline constexpr int64_t keys_per_segment = 256;
/// A strip is whole panels of any microkernel. A cache's keys are transposed by strips.
inline constexpr int64_t keys_per_strip = 64;

/// Where the caches ask for no blocks of K, it is summed in these for accuracy's sake.
inline constexpr int64_t steps_per_block = 1024;

/// Runs `body` for each such block of `steps`, with its number and its length. Even 0 has one.
void for_blocks(loop::Builder& b, const Dim& steps,
                const std::function<void(const Dim&, const Dim&)>& body);

/// How many panels keep their partial sums at once, when K is more than one block. Each
/// block of the rows is then fetched once for all of them.
inline constexpr int64_t panels_per_group = 8;

}  // namespace trivet::cpu
