// Matmuls and convolutions. A task is one panel of weights against one block of rows:
//
//   for each block of rows:            staged first, if it has to be
//     for each group of panels:        whose partial sums fit in scratch memory
//       for each block of K:   the rows' share of it stays in the second-level cache
//         for each panel:              whose weights were fetched during the panel before
//           for each tile of rows:     which fetches its share of the next weights
//             multiply, and after the last block hand the sums to the output stage
//
// A Winograd convolution runs the same loops between its transforms, but sums each tap apart.
//
// Packed 16-bit weights are upcast once for all the tiles: the first does it as it multiplies, and
// leaves them in scratch memory for the others.
//
// Every sum is taken in an order that depends on the sizes alone.
#include <algorithm>

#include "backend/cpu/gemm/accumulators.h"
#include "backend/cpu/gemm/blocking.h"
#include "backend/cpu/gemm/direct_sums.h"
#include "backend/cpu/gemm/output_stage.h"
#include "backend/cpu/gemm/winograd.h"
#include "backend/cpu/kernels/templates.h"
#include "ir/primitives/builder.h"
#include "support/memory.h"

namespace trivet::cpu {
namespace {

/// One block of K, of one panel.
struct Step {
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

Gemm problem_of(const Values& anchors) {
  Gemm gemm(anchors[0]);
  // A band, of the input or of the result, belongs to one image.
  const bool has_line_buffer = anchors.size() > 1 || (gemm.has_window() && gemm.points == 1);
  if (gemm.is_conv() && !has_line_buffer) gemm.join_images();
  return gemm;
}

struct Operands {
  std::vector<loop::Value> rows;  ///< Where each starts.
  loop::Value weights;
  loop::Value widened;  ///< Where to leave the weights in float32, if anywhere.
};

class GemmKernel {
 public:
  GemmKernel(KernelBuilder& b, const Target& target, const Values& anchors)
      : b_(b),
        gemm_(problem_of(anchors)),
        lanes_(target.lanes),
        has_streams_(reads_in_streams(target, gemm_)),
        tile_(choose_tile(target, gemm_)),
        panels_(b, gemm_, tile_.vectors, lanes_),
        output_(anchors.size() > 1 ? make_chained_window(b, target, gemm_, panels_, anchors[1])
                                   : make_epilogue(b, target, gemm_, panels_)),
        blocks_(output_->blocks()),
        source_(make_source()),
        depth_(target, tile_, *source_),
        stages_whole_(!gemm_.is_packed() && panels_.are_packed_whole()),
        group_size_(choose_group_size()),
        row_stride_(gemm_.points * panels_.width) {
    sums_ = b.scratch(sum_type(),
                      (keeps_sums() ? group_size_ * blocks_.longest : tile_.rows) * row_stride_);
    const Dim staged_steps = stages_whole_ ? gemm_.k : depth_.taps * depth_.chunk;
    if (!gemm_.is_packed() || is_half(gemm_.weights().dtype()))
      staged_weights_ = b.scratch(DType::F32, staged_steps * panels_.width);
    if (gemm_.points > 1) pixels_.emplace(b, gemm_, panels_.width, lanes_);
  }

  Dim emit() {
    const Dim& panels = panels_.count;
    const Dim units = product(gemm_.batch) * blocks_.count;
    const auto [first, end] = b_.task_range(units * panels);
    const Dim staged = b_.previous_task(units * panels) / panels;
    b_.loop(first / panels, (end - 1) / panels + 1, units, [&](const Dim& unit) {
      start_row_block(unit, units);
      // A thread takes its tasks in several calls, and the one before may have staged these rows.
      b_.when_holds(max(unit - first / panels, max(unit - staged, staged - unit)) - 1,
                    [&] { source_->pack(row_count_); });
      const Dim from = b_.let(max(first - unit * panels, 0), panels);
      const Dim count = b_.let(min(end - unit * panels, panels) - from - 1, panels) + 1;
      b_.loop(
          0, ceil_div(count, group_size_), ceil_div(panels, group_size_), [&](const Dim& group) {
            emit_group(from + group * group_size_, min(count - group * group_size_, group_size_));
          });
    });
    return units * panels;
  }

 private:
  std::unique_ptr<ALoader> make_source() {
    if (gemm_.points == 1)
      return make_a_loader(b_, gemm_, min(blocks_.longest, blocks_.rows), lanes_);
    outliers_.emplace(b_, gemm_, blocks_.longest, lanes_);
    return make_winograd_tiles(b_, gemm_, blocks_, *outliers_, lanes_);
  }

  /// Whether sums wait in scratch memory from one block of K to the next.
  bool keeps_sums() const { return depth_.count != 1; }

  Dim choose_group_size() const {
    if (!keeps_sums()) return panels_.count;
    // Winograd's sums for one panel already take the room of a group's, as does a whole panel.
    return min(panels_.count, gemm_.points > 1 || stages_whole_ ? 1 : panels_per_group);
  }

  /// Float32 adds up this many blocks to within 1e-5.
  DType sum_type() const {
    return gemm_.points > 1 || proves_le(depth_.count, 512) ? DType::F32 : DType::F64;
  }

  void start_row_block(const Dim& unit, const Dim& units) {
    const Dim block = b_.let(unit % blocks_.count, blocks_.count);
    item_ = gemm_.item(b_, unit / blocks_.count);
    std::tie(first_row_, row_count_) = blocks_.span(b_, block);
    units_left_ = units - 1 - unit;
    source_->start(item_, first_row_);
    output_->start(item_, block);
  }

  void emit_group(const Dim& first_panel, const Dim& panel_count) {
    b_.loop(depth_.count, [&](const Dim& block) {
      const Dim length = b_.let(depth_.length(block), depth_.chunk + 1);
      const Dim taps = b_.let(depth_.taps_in(block), depth_.taps + 1);
      b_.loop(0, panel_count, group_size_, [&](const Dim& member) {
        Step step{b_.let(first_panel + member, panels_.count), block, taps, length};
        step.sums = b_.offset(sums_, keeps_sums() ? member * blocks_.longest * row_stride_ : 0);
        if (gemm_.is_packed()) {
          step.weights = packed_weights(step.panel, block);
          step.next = next_weights(step, first_panel, first_panel + panel_count);
        } else {
          step.weights = stage_weights(step);
        }
        emit_tiles(step);
      });
    });
  }

  loop::Value stage_weights(const Step& step) {
    const Dim start = depth_.start(step.block);
    if (!stages_whole_) {
      const Panels::Steps steps{start, step.taps * step.length, depth_.taps * depth_.chunk};
      panels_.pack(item_, step.panel, steps, staged_weights_);
      return staged_weights_;
    }
    b_.when_holds(-step.block,
                  [&] { panels_.pack(item_, step.panel, {0, gemm_.k, gemm_.k}, staged_weights_); });
    return b_.offset(staged_weights_, start * panels_.width);
  }

  loop::Value packed_weights(const Dim& panel, const Dim& block) {
    const Location start = *b_.locate(gemm_.weights(), Dims(gemm_.weights().rank(), 0));
    const Dim per_panel = product(part(gemm_.weights().shape(), 2, -1));
    const Dim steps =
        (gemm_.group(item_) * panels_.count + panel) * per_panel + depth_.start(block);
    return b_.offset(start.buffer, start.address + steps * panels_.width);
  }

  /// The next panel of the group, or else its next block, the next group, the first panel again for
  /// the next rows, or the next kernel's weights.
  loop::Value next_weights(const Step& step, const Dim& group_begin, const Dim& group_end) {
    loop::Value next = b_.next_weights(gemm_.weights().dtype());
    const auto unless = [&](const Dim& remaining, const Dim& panel, const Dim& block) {
      next = b_.apply(Op::Select, {b_.holds(remaining - 1), packed_weights(panel, block), next});
    };
    unless(units_left_, 0, 0);
    unless(panels_.count - group_end, group_end, 0);
    unless(depth_.count - 1 - step.block, group_begin, step.block + 1);
    unless(group_end - 1 - step.panel, step.panel + 1, step.block);
    return next;
  }

  void emit_tiles(const Step& step) {
    const Dim is_last_block = step.block + 1 - depth_.count;
    blocks_.for_tiles(b_, row_count_, [&](const RowTile& rows) {
      const Tile tile{rows, first_row_ + rows.start,
                      b_.offset(step.sums, keeps_sums() ? rows.start * row_stride_ : 0)};
      if (puts_from_registers())
        return blocks_.at_height(b_, tile,
                                 [&](int height) { multiply_and_put(step, tile, height); });
      b_.when_holds(is_last_block, [&] { prefetch_output(step, tile); });
      blocks_.at_height(b_, tile, [&](int height) { multiply_in_float32(step, tile, height); });
      b_.when_holds(is_last_block, [&] { put_sums(step, tile); });
    });
    b_.when_holds(is_last_block, [&] { output_->finish(step.panel); });
  }

  /// Otherwise the output stage reads the sums back from the first-level cache, in a loop. Then it
  /// is emitted once and cannot make the tile spill, but beside a short K that takes a tenth of the
  /// time.
  bool puts_from_registers() const {
    return !keeps_sums() && !pixels_ && !staged_weights_ && panels_.are_unrolled();
  }

  void multiply_and_put(const Step& step, const Tile& tile, int height) {
    const Dims rows = rows_of(tile, height);
    for (const Dim& row : rows) {
      if (output_->prefetches()) output_->prefetch(gemm_.position(item_, row), step.panel);
    }
    Accumulators sums(b_, height, tile_.vectors, lanes_);
    const Operands operands{starts_of(tile, rows), step.weights};
    for_taps(step, [&](const Dim& tap) { add_tap(sums, step, tile, operands, tap); });
    const auto put = [&] {
      for (int r = 0; r < height; ++r) {
        output_->put(gemm_.position(item_, rows[r]), step.panel,
                     [&](const Dim& column, const Lanes&) {
                       return sums.total(r, column.offset() / lanes_);
                     });
      }
    };
    if (!gemm_.has_joined_groups()) return put();
    b_.when(are_finite(b_, sums.totals()), put, [&] {
      sums.store(tile.sums, row_stride_);
      put_sums(step, tile);
    });
  }

  /// Where rows follow each other in memory, these share one address.
  Dims rows_of(const Tile& tile, int height) {
    const Dim first = b_.let(tile.first_row, blocks_.rows - height + 1);
    Dims rows;
    for (int r = 0; r < height; ++r) rows.push_back(first + r);
    return rows;
  }

  std::vector<loop::Value> starts_of(const Tile& tile, const Dims& rows) {
    std::vector<loop::Value> starts;
    for (const Dim& row : rows)
      starts.push_back(source_->row({row, tile.number, std::ssize(starts)}));
    return starts;
  }

  /// Rows are cut evenly, so a tile of under half the full height is the only one.
  bool is_alone(const Tile& tile, int height) const {
    return tile.count == 1 || 2 * height < tile_.rows;
  }

  /// Picks where the tile finds its weights, and whether it upcasts them for the tiles after it.
  void multiply_in_float32(const Step& step, const Tile& tile, int height) {
    if (is_alone(tile, height) || !is_half(step.weights.type.element)) {
      multiply(step, tile, height, step.weights);
    } else {
      b_.when_holds(
          tile.number - 1, [&] { multiply(step, tile, height, staged_weights_); },
          [&] { multiply(step, tile, height, step.weights, staged_weights_); });
    }
  }

  void multiply(const Step& step, const Tile& tile, int height, const loop::Value& weights,
                const loop::Value& widened = {}) {
    const Operands operands{starts_of(tile, rows_of(tile, height)), weights, widened};
    if (gemm_.points == 1) {
      accumulate(height, tile.sums, step.block, [&](Accumulators& sums) {
        for_taps(step, [&](const Dim& tap) { add_tap(sums, step, tile, operands, tap); });
      });
    } else {
      for_taps(step, [&](const Dim& tap) {
        const Dim point = depth_.first_tap(step.block) + tap;
        accumulate(height, b_.offset(tile.sums, point * panels_.width), step.block % depth_.chunks,
                   [&](Accumulators& sums) { add_tap(sums, step, tile, operands, tap); });
      });
    }
  }

  void for_taps(const Step& step, const loop::Builder::LoopBody& body) {
    b_.loop(0, step.taps, depth_.taps, body);
  }

  void add_tap(Accumulators& sums, const Step& step, const Tile& tile, const Operands& operands,
               const Dim& tap) {
    const Dim along = source_->tap_offset(depth_.first_tap(step.block) + tap) +
                      depth_.start_in_run(step.block) * source_->interleaved;
    std::vector<loop::Value> runs;
    for (const loop::Value& row : operands.rows) runs.push_back(b_.offset(row, along));
    const Dim start = tap * step.length * panels_.width;
    const loop::Value weights = b_.offset(operands.weights, start);
    const int height = static_cast<int>(runs.size());
    if (has_streams_ && is_alone(tile, height) && source_->interleaved == 1)
      return sums.multiply_in_streams(runs, weights, step.length);
    sums.multiply({runs, source_->interleaved}, weights, step.length,
                  lookahead(step, tile, height, tap),
                  operands.widened ? b_.offset(operands.widened, start) : operands.widened);
  }

  /// Has `add` sum one block of K. Those that are `done` have left their sums at `place`.
  void accumulate(int height, const loop::Value& place, const Dim& done,
                  const std::function<void(Accumulators&)>& add) {
    Accumulators sums(b_, height, tile_.vectors, lanes_);
    add(sums);
    sums.store(place, row_stride_, done);
  }

  /// Between them, a step's tiles fetch as many weights as each of them reads.
  Lookahead lookahead(const Step& step, const Tile& tile, int height, const Dim& tap) {
    // A lone tile only streams its weights, which the hardware does best when left to itself.
    if (!step.next || is_alone(tile, height)) return {};
    const int64_t per_turn = Accumulators::unroll * panels_.width;
    const Dim pace = b_.let(ceil_div(per_turn, tile.count), per_turn + 1);
    const Dim turns_before = (tile.number * step.taps + tap) * (step.length / Accumulators::unroll);
    // Only a block of few rows has short tiles, and then each has more to fetch.
    const int64_t likely_count = height + 1 >= tile_.rows ? 4 : 1;
    const int64_t sharing = tile.count.is_constant() ? tile.count.value() : likely_count;
    const int64_t per_line = cache_line / static_cast<int64_t>(size_of(step.next.type.element));
    const int requests =
        std::min<int>(ceil_div(per_turn, sharing * per_line), 2 * Accumulators::unroll);
    return {b_.offset(step.next, turns_before * pace), pace, requests};
  }

  /// Asks for the lines that the output stage will touch, so that they arrive while the tile
  /// multiplies.
  void prefetch_output(const Step& step, const Tile& tile) {
    if (!output_->prefetches()) return;
    for_rows(tile, [&](const Dim&, const Dims& position) {
      if (!pixels_) return output_->prefetch(position, step.panel);
      pixels_->for_pixels(position, [&](const Dims& pixel, const loop::Value&) {
        output_->prefetch(pixel, step.panel);
      });
    });
  }

  void put_sums(const Step& step, const Tile& tile) {
    const auto put = [&](const Dims& pixel, const loop::Value& sums) {
      output_->put(pixel, step.panel, stored_at(sums));
    };
    for_rows(tile, [&](const Dim& r, const Dims& position) {
      const loop::Value sums = b_.offset(tile.sums, r * row_stride_);
      if (pixels_) {
        repair_tile(step, position, pixels_->transform(sums), outliers_->lie_in(tile.start + r));
        return pixels_->for_pixels(position, put);
      }
      if (gemm_.has_joined_groups()) {
        b_.when(are_finite(b_, load_row(sums)), {},
                [&] { sum_directly(b_, gemm_, panels_, item_, position, step.panel, sums); });
      }
      put(position, sums);
    });
  }

  /// Sums all of a Winograd tile directly if it has an outlier, or a pixel with less energy than
  /// `least`. A sparse image has many that see only zeros. Those are 0, unless `least` is a NaN.
  void repair_tile(const Step& step, const Dims& position, const loop::Value& least,
                   const loop::Value& has_outlier) {
    const loop::Value all_sound = b_.variable(b_.apply(Op::Not, {has_outlier}));
    pixels_->for_pixels(position, [&](const Dims& pixel, const loop::Value& sums) {
      // Testing the lanes one by one asks a little more than their sum would, and takes no
      // shuffles.
      const loop::Value are_clear = b_.apply(Op::Less, {least, energy(b_, load_row(sums))});
      b_.when(b_.any(are_clear), {}, [&] {
        for (int v = 0; v < tile_.vectors; ++v)
          b_.store(b_.offset(sums, v * lanes_), b_.constant(make_scalar(DType::F32, 0), lanes_));
        const loop::Value is_zero = sees_only_zeros(b_, gemm_, item_, pixel, lanes_);
        const loop::Value so_far =
            b_.apply(Op::And, {b_.get(all_sound), b_.apply(Op::Equal, {least, least})});
        b_.set(all_sound, b_.apply(Op::And, {so_far, is_zero}));
      });
    });
    b_.when(b_.get(all_sound), {}, [&] {
      pixels_->for_pixels(position, [&](const Dims& pixel, const loop::Value& sums) {
        sum_directly(b_, gemm_, panels_, item_, pixel, step.panel, sums);
      });
    });
  }

  std::vector<loop::Value> load_row(const loop::Value& sums) {
    std::vector<loop::Value> vectors;
    for (int v = 0; v < tile_.vectors; ++v)
      vectors.push_back(b_.load(b_.offset(sums, v * lanes_), lanes_));
    return vectors;
  }

  OutputStage::Sums stored_at(const loop::Value& start) {
    return [this, start](const Dim& column, const Lanes& lanes) {
      return b_.convert(b_.read({start, column}, {lanes.count}), DType::F32);
    };
  }

  /// `body` gets each row's number within the tile, and its position.
  void for_rows(const Tile& tile, const std::function<void(const Dim&, const Dims&)>& body) {
    b_.loop(0, tile.height, tile_.rows, [&](const Dim& r) {
      body(r, gemm_.position(item_, b_.let(tile.first_row + r, blocks_.rows)));
    });
  }

  KernelBuilder& b_;
  Gemm gemm_;
  int lanes_;
  bool has_streams_;
  RegisterTile tile_;
  Panels panels_;
  std::unique_ptr<OutputStage> output_;
  RowBlocks blocks_;
  std::optional<Outliers> outliers_;
  std::unique_ptr<ALoader> source_;
  KBlocks depth_;
  bool stages_whole_;
  Dim group_size_;
  int64_t row_stride_;  ///< Of the sums.
  loop::Value sums_;
  loop::Value staged_weights_;
  std::optional<WinogradPixels> pixels_;

  // The block of rows at hand.
  Dims item_;
  Dim first_row_;
  Dim row_count_;
  Dim units_left_;
};

bool is_sparse(const Gemm& gemm) {
  return !gemm.is_conv() && gemm.is_packed() && gemm.anchor->as<attr::Matmul>().sparse;
}

}  // namespace

bool can_gemm(const KernelBuilder& b, const Target& target, Value anchor) {
  if (!is_gemm(*anchor)) return false;
  const Gemm gemm(anchor);
  if (!gemm.is_packed()) return gemm.points == 1;
  // Weights that were packed for another target, or are not stored as packed, go the slow way.
  const Dims& shape = gemm.weights().shape();
  const int vectors = target.registers / (is_sparse(gemm) && product(gemm.m) == 1 ? 2 : 4);
  if (!shape.back().is_constant() || shape.back() % target.lanes != 0 ||
      shape.back().value() > target.lanes * vectors)
    return false;
  const Dims index = variables(shape);
  const std::optional<Location> at = b.locate(gemm.weights(), index);
  return at && (at->address - dot(index, dense_strides(shape))).is_constant();
}

Dim emit_gemm(KernelBuilder& b, const Target& target, const Values& anchors) {
  const Gemm gemm(anchors[0]);
  // For one row both have a task for each panel, so where both are emitted, the later count serves.
  Dim tasks;
  b.when_holds(
      is_sparse(gemm) ? 1 - product(gemm.m) : -1,
      [&] { tasks = product(gemm.m) * emit_sparse_gemv(b, target, gemm.anchor); },
      [&] { tasks = GemmKernel(b, target, anchors).emit(); });
  return tasks;
}

}  // namespace trivet::cpu
