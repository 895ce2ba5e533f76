#include "backend/cpu/gemm/loop_nest.h"

#include <algorithm>

#include "backend/accumulator.h"
#include "ir/expr/shape.h"

namespace trivet::cpu {
namespace {

/// One block of K, of one panel.
struct PanelBlock {
  Dim panel;
  Dim block;
  Dim taps;
  Dim length;  ///< Of each of its runs.
  loop::Value weights;
  loop::Value next;  ///< The weights that come after these, if they are worth fetching.
  loop::Value sums;  ///< For the first row of the block of rows.
};

struct Tile : RowTile {
  Dim first_row;  ///< Within the item.
  loop::Value sums;
};

class LoopNest {
 public:
  LoopNest(KernelBuilder& b, const Cpu& target, const GemmParts& parts)
      : b_(b),
        gemm_(parts.gemm),
        panels_(parts.panels),
        microkernel_(panels_.microkernel),
        rows_(parts.rows),
        k_(parts.k_blocks),
        sums_(parts.sums),
        a_loader_(parts.a),
        b_loader_(parts.b),
        output_(parts.output),
        has_one_stream_(b.numerics().batch_invariant && gemm_.is_packed() && !gemm_.is_conv()),
        has_streams_(reads_in_streams(target, gemm_, microkernel_) && !has_one_stream_ &&
                     Accumulators::may_split(b, microkernel_)) {}

  Dim emit() {
    const Dim& panels = panels_.count;
    const Dim units = product(gemm_.batch) * rows_.count;  // The blocks of rows of all items.
    for_row_blocks(b_, units, panels, [&](const RowBlockTasks& tasks) {
      start_row_block(tasks.block, units);
      b_.when_holds(tasks.is_new, [&] { a_loader_.pack(row_count_); });
      const Dim& from = tasks.first_panel;
      const Dim& count = tasks.panels;
      const Dim at_once = panels_at_once();
      b_.loop(0, ceil_div(count, at_once),
              at_once.is_constant() ? ceil_div(panels, at_once) : panels, [&](const Dim& group) {
                emit_panel_group(from + group * at_once, min(count - group * at_once, at_once));
              });
    });
    return units * panels;
  }

 private:
  /// The rows of one tile stay in the cache anyway, so it can read the weights as they lie.
  Dim panels_at_once() {
    const Dim& most = sums_.panels_at_once;
    if (!has_one_stream_ || !sums_.span_k_blocks) return most;
    return b_.let(min(max(row_count_ - microkernel_.mr, 0), 1) * (most - 1), most) + 1;
  }

  void start_row_block(const Dim& unit, const Dim& units) {
    const Dim block = b_.let(unit % rows_.count, rows_.count);
    item_ = gemm_.item(b_, unit / rows_.count);
    std::tie(first_row_, row_count_) = rows_.span(b_, block);
    units_left_ = units - 1 - unit;
    a_loader_.start(item_, first_row_);
    output_.stage.start(item_, block);
  }

  void emit_panel_group(const Dim& first_panel, const Dim& panel_count) {
    b_.loop(k_.count, [&](const Dim& block) {
      const Dim length = b_.let(k_.length(block), k_.chunk + 1);
      const Dim taps = b_.let(k_.taps_in(block), k_.taps + 1);
      b_.loop(0, panel_count, sums_.panels_at_once, [&](const Dim& member) {
        PanelBlock at{b_.let(first_panel + member, panels_.count), block, taps, length};
        at.sums = sums_after(sums_.memory, member * rows_.longest);
        at.weights = b_loader_.load({item_, at.panel, block}, taps * length);
        if (b_loader_.stored({item_, at.panel, block}))
          at.next = next_weights(at, first_panel, first_panel + panel_count);
        emit_tiles(at);
      });
    });
  }

  loop::Value sums_after(const loop::Value& start, const Dim& rows) {
    return b_.offset(start, sums_.span_k_blocks ? rows * sums_.row_stride : 0);
  }

  /// The next panel of the group, or else its next block, the next group, the first panel again for
  /// the next rows, or the next kernel's weights.
  loop::Value next_weights(const PanelBlock& at, const Dim& group_begin, const Dim& group_end) {
    loop::Value next = b_.next_weights(gemm_.weights().dtype());
    const auto unless = [&](const Dim& remaining, const Dim& panel, const Dim& block) {
      next = b_.apply(Op::Select,
                      {b_.holds(remaining - 1), b_loader_.stored({item_, panel, block}), next});
    };
    unless(units_left_, 0, 0);
    unless(panels_.count - group_end, group_end, 0);
    unless(k_.count - 1 - at.block, group_begin, at.block + 1);
    unless(group_end - 1 - at.panel, at.panel + 1, at.block);
    return next;
  }

  void emit_tiles(const PanelBlock& at) {
    const auto in_last_block = [&](const loop::Builder::Body& body) {
      b_.when_holds(at.block + 1 - k_.count, body);
    };
    rows_.for_tiles(b_, row_count_, [&](const RowTile& rows) {
      const Tile tile{rows, first_row_ + rows.start, sums_after(at.sums, rows.start)};
      const bool is_direct = puts_from_registers();
      if (!is_direct) in_last_block([&] { prefetch_output(at, tile); });
      rows_.at_height(b_, tile, [&](int height) {
        b_loader_.serve(at.weights, tile, is_alone(tile, height), [&](const BOperand& weights) {
          if (is_direct) return multiply_and_put(at, tile, height, weights);
          multiply_and_store(at, tile, height, weights);
        });
      });
      if (!is_direct) in_last_block([&] { put_sums(at, tile); });
    });
    in_last_block([&] { output_.stage.finish(at.panel); });
  }

  /// Otherwise the output stage reads the sums back from the first-level cache, in a loop. Then it
  /// is emitted once and cannot make the tile spill, but beside a short K that takes a tenth of the
  /// time.
  bool puts_from_registers() const {
    return !sums_.span_k_blocks && output_.can_be_bypassed() && !b_loader_.copies() &&
           panels_.are_unrolled();
  }

  void multiply_and_put(const PanelBlock& at, const Tile& tile, int height,
                        const BOperand& weights) {
    OutputStage& stage = output_.stage;
    const Dims rows = rows_of(tile, height);
    for (const Dim& row : rows) {
      if (stage.prefetches()) stage.prefetch(gemm_.position(item_, row), at.panel);
    }
    Accumulators accumulators(b_, microkernel_, height);
    const AOperand a = operand_of(tile, rows);
    for_taps(at, [&](const Dim& tap) { add_tap(accumulators, at, tile, a, weights, tap); });
    const auto put = [&] {
      for (int r = 0; r < height; ++r) {
        stage.put(gemm_.position(item_, rows[r]), at.panel,
                  [&](const Dim& column, const Lanes& lanes) {
                    return b_.convert(accumulators.totals(r, column.offset(), lanes.count),
                                      gemm_.anchor.dtype());
                  });
      }
    };
    const loop::Value condition = output_.bypass_condition(accumulators);
    if (!condition) return put();
    b_.when(condition, put, [&] {
      accumulators.store(tile.sums, sums_.row_stride);
      put_sums(at, tile);
    });
  }

  void multiply_and_store(const PanelBlock& at, const Tile& tile, int height,
                          const BOperand& weights) {
    const AOperand a = operand_of(tile, rows_of(tile, height));
    if (gemm_.points == 1) {
      Accumulators accumulators(b_, microkernel_, height);
      for_taps(at, [&](const Dim& tap) { add_tap(accumulators, at, tile, a, weights, tap); });
      return accumulators.store(tile.sums, sums_.row_stride, at.block);
    }
    // Each tap has sums of its own, which the output transform combines.
    for_taps(at, [&](const Dim& tap) {
      const loop::Value place =
          b_.offset(tile.sums, (k_.first_tap(at.block) + tap) * panels_.width);
      Accumulators accumulators(b_, microkernel_, height);
      add_tap(accumulators, at, tile, a, weights, tap);
      accumulators.store(place, sums_.row_stride, at.block % k_.chunks);
    });
  }

  /// Where rows follow each other in memory, these share one address.
  Dims rows_of(const Tile& tile, int height) {
    const Dim first = b_.let(tile.first_row, rows_.rows - height + 1);
    Dims rows;
    for (int r = 0; r < height; ++r) rows.push_back(first + r);
    return rows;
  }

  AOperand operand_of(const Tile& tile, const Dims& rows) {
    AOperand a{{}, a_loader_.interleaved};
    for (const Dim& row : rows)
      a.rows.push_back(a_loader_.row({row, tile.number, std::ssize(a.rows)}));
    return a;
  }

  bool is_alone(const Tile& tile, int height) const {
    return tile.count == 1 || height <= microkernel_.lone_rows();
  }

  void for_taps(const PanelBlock& at, const loop::Builder::LoopBody& body) {
    b_.loop(0, at.taps, k_.taps, body);
  }

  /// What a tap of this block meets of the `rows`.
  AOperand part_of(AOperand rows, const PanelBlock& at, const Dim& tap) {
    if (!gemm_.order()) {
      return rows.from(b_, a_loader_.tap_offset(k_.first_tap(at.block) + tap) +
                               k_.start_in_run(at.block) * rows.interleaved);
    }
    const Location start = *b_.locate(gemm_.order(), {at.panel, k_.start(at.block) / gemm_.kr()});
    rows.order = b_.offset(start.buffer, start.address);
    rows.step_offsets = a_loader_.step_offsets;
    return rows;
  }

  void add_tap(Accumulators& accumulators, const PanelBlock& at, const Tile& tile,
               const AOperand& rows, const BOperand& weights, const Dim& tap) {
    const AOperand a = part_of(rows, at, tap);
    const BOperand own = weights.from(b_, tap * at.length * panels_.width);
    const int height = static_cast<int>(a.rows.size());
    if (has_streams_ && is_alone(tile, height) && a.interleaved == 1)
      return accumulators.multiply_in_streams(a, own, at.length);
    if (has_one_stream_ && is_alone(tile, height))
      return accumulators.multiply(a, own, at.length, reading_ahead(b_, own));
    accumulators.multiply(a, own, at.length, lookahead(at, tile, height, tap));
  }

  /// Between them, the tiles of a panel's block fetch as many weights as each of them reads.
  Lookahead lookahead(const PanelBlock& at, const Tile& tile, int height, const Dim& tap) {
    // A lone tile only streams its weights, which the hardware does best when left to itself.
    if (!at.next || is_alone(tile, height)) return {};
    const int turn = Accumulators::unroll * microkernel_.type.kr;
    const int64_t per_turn = turn * panels_.width;
    const Dim pace = b_.let(ceil_div(per_turn, tile.count), per_turn + 1);
    const Dim turns_before = (tile.number * at.taps + tap) * (at.length / turn);
    // Only a block of few rows has short tiles, and then each has more to fetch.
    const int64_t likely_count = height + 1 >= microkernel_.mr ? 4 : 1;
    const int64_t sharing = tile.count.is_constant() ? tile.count.value() : likely_count;
    const int requests = std::min<int>(ceil_div(per_turn, sharing * per_line(at.next.type.element)),
                                       2 * Accumulators::unroll);
    return {b_.offset(at.next, turns_before * pace), pace, requests};
  }

  /// Asks for the lines that the output will touch, so that they arrive while the tile multiplies.
  void prefetch_output(const PanelBlock& at, const Tile& tile) {
    if (!output_.stage.prefetches()) return;
    for_rows(tile, [&](const Dim&, const Dims& position) { output_.prefetch(position, at.panel); });
  }

  void put_sums(const PanelBlock& at, const Tile& tile) {
    for_rows(tile, [&](const Dim& r, const Dims& position) {
      output_.put({item_, position, tile.start + r, at.panel},
                  b_.offset(tile.sums, r * sums_.row_stride));
    });
  }

  /// `body` gets each row's number within the tile, and its position.
  void for_rows(const Tile& tile, const std::function<void(const Dim&, const Dims&)>& body) {
    b_.loop(0, tile.height, microkernel_.mr, [&](const Dim& r) {
      body(r, gemm_.position(item_, b_.let(tile.first_row + r, rows_.rows)));
    });
  }

  KernelBuilder& b_;
  const Gemm& gemm_;
  const Panels& panels_;
  const Microkernel& microkernel_;
  const RowBlocks& rows_;
  const KBlocks& k_;
  const PartialSums& sums_;
  ALoader& a_loader_;
  BLoader& b_loader_;
  OutputTransform& output_;
  // How a tile that is alone gets its weights soon enough. Several streams would sum floats in
  // another order than that of more rows.
  bool has_one_stream_;
  bool has_streams_;

  // The block of rows at hand.
  Dims item_;
  Dim first_row_;
  Dim row_count_;
  Dim units_left_;
};

}  // namespace

PartialSums::PartialSums(KernelBuilder& b, const Gemm& gemm, const Panels& panels,
                         const RowBlocks& rows, const KBlocks& k_blocks)
    : span_k_blocks(k_blocks.count != 1),
      panels_at_once(panels.count),
      row_stride(gemm.points * panels.width) {
  // The sums of several points already take the room of a group's, as does a whole panel of B.
  const bool one_at_once = gemm.points > 1 || (!gemm.is_packed() && panels.are_packed_whole());
  if (span_k_blocks) panels_at_once = min(panels.count, one_at_once ? 1 : panels_per_group);
  // Even float32 adds up this many blocks to within 1e-5.
  const bool are_few = gemm.points > 1 || proves_le(k_blocks.count, 512);
  const DType type = panels.microkernel.type.accumulator;
  const Dim height = span_k_blocks ? panels_at_once * rows.longest : panels.microkernel.mr;
  memory = b.scratch(are_few ? type : total_type(Op::Add, type), height * row_stride);
}

Dim emit_loop_nest(KernelBuilder& b, const Cpu& target, const GemmParts& parts) {
  return LoopNest(b, target, parts).emit();
}

}  // namespace trivet::cpu
