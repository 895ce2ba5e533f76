#include "backend/cpu/gemm/blocking.h"

#include <algorithm>
#include <set>

#include "ir/primitives/builder.h"
#include "support/memory.h"

namespace trivet::cpu {
namespace {

constexpr int64_t l1_bytes = int64_t{32} * 1024;

int64_t bytes_of(DType type) { return static_cast<int64_t>(size_of(type)); }

/// Parts of the length `base`, of which the first `longer` have one more.
struct EvenCut {
  Dim start(const Dim& part) const { return part * base + min(part, longer); }
  Dim length(const Dim& part) const { return base + min(max(longer - part, 0), 1); }

  Dim base;
  Dim longer;
};

/// The longest block of K. A block of weights and the next, which is being fetched, take a
/// fifth of the second-level cache: 768 steps of 16 columns in 512 KiB. Longer blocks would save
/// loading and storing the sums, but by then that is under 1% of a tile's time.
int64_t k_limit(const Cpu& target, const Microkernel& microkernel) {
  int64_t bytes = target.l2_bytes * 3 / 32;
  // Vectors of a whole cache line outrun the second-level cache, so their block fits the first.
  if (target.vectors.bytes >= cache_line) bytes = std::min(bytes, l1_bytes);
  const int64_t steps = bytes / (microkernel.nr() * bytes_of(microkernel.type.b));
  const int64_t line = per_line(microkernel.type.a);
  return std::clamp<int64_t>(steps / line * line, line, 768);
}

/// The lengths of the blocks, or where those are unknown or many, ones with tiles of every height.
std::set<int64_t> lengths_of(const RowBlocks& blocks) {
  std::set<int64_t> lengths;
  if (blocks.rows.is_constant() && blocks.count.is_constant() && blocks.count.value() <= 4096) {
    for (int64_t i = 0; i < blocks.count.value(); ++i) {
      const auto [begin, end] = blocks.bounds(i);
      lengths.insert((end - begin).value());
    }
  } else {
    for (int length = 1; length <= blocks.tile_rows; ++length) lengths.insert(length);
  }
  return lengths;
}

bool has_small_weights(const Cpu& target, const Gemm& gemm, const Microkernel& microkernel) {
  return proves_le(gemm.k * gemm.n * bytes_of(microkernel.type.b), target.l2_bytes / 2);
}

}  // namespace

/// A vector of large weights takes as long to come from memory as to meet twice its lanes in rows.
/// Rows are cut evenly, so a block may have only half of its limit.
int64_t least_row_limit(const Cpu& target, const Gemm& gemm, const Microkernel& microkernel) {
  return int64_t{4} * std::max(microkernel.mr, has_small_weights(target, gemm, microkernel)
                                                   ? 0
                                                   : microkernel.lanes);
}

int64_t row_limit(const Cpu& target, const Gemm& gemm, const Microkernel& microkernel) {
  const auto rows_within = [&](int64_t bytes, int64_t row_length, int64_t least, int64_t most) {
    const int64_t rows = bytes / bytes_of(microkernel.type.a) / std::max<int64_t>(row_length, 1);
    least = std::max(least, least_row_limit(target, gemm, microkernel));
    return round_up(std::clamp(rows, least, most), microkernel.mr);
  };
  // Each tile of Winograd's takes up to four times the room of its pixels, and so do the weights.
  // Eight tiles of MR rows to a pass over those beat fewer that stay in the second-level cache.
  if (gemm.points > 1) return rows_within(target.l2_bytes, gemm.k.value(), 48, 96);
  if (gemm.has_window()) {
    // Each line buffer repeats the edge of the one before, so tall ones pack less in all.
    const Window window = Window::of(*gemm.anchor);
    const Dim new_elements = gemm.k / product(window.size) * product(window.strides);
    return rows_within(target.l2_bytes / 2, new_elements.range().max, 96, 1024);
  }
  // Small weights stay in the cache whatever happens. Eight tiles at a time then keep the rows, and
  // the lines of the result that each panel adds to, close at hand.
  if (has_small_weights(target, gemm, microkernel)) return int64_t{8} * microkernel.mr;
  // Large weights are read again for each block, so the rows get what those leave of the cache.
  const int64_t steps = std::min(gemm.k.range().max, k_limit(target, microkernel));
  return rows_within(target.l2_bytes * 3 / 4, steps, 48, 256);
}

bool reads_in_streams(const Cpu& target, const Gemm& gemm, const Microkernel& microkernel) {
  return gemm.is_packed() && target.vectors.bytes >= cache_line &&
         !has_small_weights(target, gemm, microkernel);
}

RowBlocks::RowBlocks(Dim rows, Dim count, Dim longest, const Microkernel& microkernel,
                     Bounds bounds)
    : rows(std::move(rows)),
      count(std::move(count)),
      longest(std::move(longest)),
      tile_rows(microkernel.mr),
      bounds(std::move(bounds)) {
  std::set<int> heights;
  for (const int64_t length : lengths_of(*this)) {
    const int64_t tiles = ceil_div(length, int64_t{microkernel.mr});
    heights.insert({static_cast<int>(length / tiles), static_cast<int>(ceil_div(length, tiles))});
  }
  tile_heights.assign(heights.rbegin(), heights.rend());
}

/// The rows are cut evenly into tiles, and the tiles into blocks.
RowBlocks RowBlocks::even(const Dim& rows, int64_t limit, const Microkernel& microkernel) {
  Dim longest = round_up(limit, microkernel.mr);
  const Dim tiles = ceil_div(rows, microkernel.mr);
  const Dim count = ceil_div(rows, longest);
  if (rows.is_constant() && rows != 0) longest = min(ceil_div(tiles, count) * microkernel.mr, rows);
  const auto bounds = [into_tiles = EvenCut{rows / tiles, rows % tiles},
                       into_blocks = EvenCut{tiles / count, tiles % count}](const Dim& block) {
    return std::pair(into_tiles.start(into_blocks.start(block)),
                     into_tiles.start(into_blocks.start(block + 1)));
  };
  return {rows, count, longest, microkernel, bounds};
}

std::pair<Dim, Dim> RowBlocks::span(loop::Builder& b, const Dim& block) const {
  const auto [begin, end] = bounds(block);
  const Dim first = b.let(begin, rows);
  return {first, b.let(end - first - 1, longest) + 1};
}

void RowBlocks::for_tiles(loop::Builder& b, const Dim& row_count,
                          const std::function<void(const RowTile&)>& body) const {
  const Dim most = ceil_div(longest, tile_rows);
  const Dim tiles = b.let(ceil_div(row_count, tile_rows) - 1, most) + 1;
  const EvenCut cut{b.let(row_count / tiles, tile_rows + 1), b.let(row_count % tiles, tiles)};
  b.loop(0, tiles, most, [&](const Dim& number) {
    body({number, tiles, b.let(cut.start(number), longest),
          b.let(cut.length(number), tile_rows + 1)});
  });
}

void RowBlocks::at_height(loop::Builder& b, const RowTile& tile,
                          const std::function<void(int)>& body) const {
  const std::function<void(size_t)> from = [&](size_t i) {
    b.when_holds(
        i + 1 == tile_heights.size() ? 0 : tile.height - tile_heights[i],
        [&] { body(tile_heights[i]); }, [&] { from(i + 1); });
  };
  from(0);
}

void for_row_blocks(loop::Builder& b, const Dim& blocks, const Dim& panels,
                    const std::function<void(const RowBlockTasks&)>& body) {
  const auto [first, end] = b.task_range(blocks * panels);
  const Dim packed = b.previous_task(blocks * panels) / panels;
  b.loop(first / panels, (end - 1) / panels + 1, blocks, [&](const Dim& block) {
    const Dim distance = max(block - first / panels, max(block - packed, packed - block));
    const Dim from = b.let(max(first - block * panels, 0), panels);
    const Dim count = b.let(min(end - block * panels, panels) - from - 1, panels) + 1;
    body({block, distance - 1, from, count});
  });
}

KBlocks::KBlocks(const Cpu& target, const Microkernel& microkernel, const ALoader& a, int64_t span)
    : count(1), all_taps(a.taps), taps(all_taps), run(a.run), chunks(1), chunk(run) {
  const int64_t unit = std::max(span, per_line(microkernel.type.a));
  const int64_t limit = round_up(k_limit(target, microkernel), unit);
  if (proves_le(taps * run, limit)) return;
  if (!run.is_constant()) {
    chunk = limit;
  } else if (run.value() > limit) {
    chunk = round_up(ceil_div(run.value(), ceil_div(run.value(), limit)), unit);
  }
  // A K of 0 still takes one block, to store its zeros.
  chunks = max(ceil_div(run, chunk), 1);
  const Dim groups = ceil_div(all_taps, max(limit / chunk, 1));
  taps = chunks == 1 ? ceil_div(all_taps, groups) : 1;
  count = ceil_div(all_taps, taps) * chunks;
}

KBlocks::KBlocks(const ALoader& a, int64_t taps)
    : count(a.taps / taps), all_taps(a.taps), taps(taps), run(a.run), chunks(1), chunk(run) {}

void for_blocks(loop::Builder& b, const Dim& steps,
                const std::function<void(const Dim&, const Dim&)>& body) {
  if (proves_le(steps, steps_per_block)) return body(0, steps);
  b.loop(max(ceil_div(steps, steps_per_block), 1), [&](const Dim& block) {
    body(block, b.let(min(steps - block * steps_per_block, steps_per_block), steps_per_block + 1));
  });
}

}  // namespace trivet::cpu
