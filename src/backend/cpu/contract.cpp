// Products and convolutions. A task is one panel of weights against one block of rows:
//
//   for each block of rows:            staged first, if it has to be
//     for each group of panels:        whose partial sums fit in scratch memory
//       for each block of the depth:   the rows' share of it stays in the second-level cache
//         for each panel:              whose weights were fetched during the panel before
//           for each tile of rows:     which fetches its share of the next weights
//             multiply, and after the last block run the epilogue
//
// Packed 16-bit weights are widened once for all the tiles: the first does it as it multiplies, and
// leaves them in scratch memory for the others.
//
// Every sum is taken in an order that depends on the sizes alone.
#include <algorithm>

#include "backend/cpu/blocking.h"
#include "backend/cpu/panels.h"
#include "backend/cpu/register_tile.h"
#include "backend/cpu/skeletons.h"
#include "backend/evaluator.h"
#include "ops/ops.h"
#include "support/memory.h"

namespace trivet::cpu {
namespace {

/// One block of the depth, of one panel.
struct Step {
  Dim panel;
  Dim block;
  Dim length;  ///< Of each of its runs.
  loop::Value weights;
  loop::Value next;  ///< The weights that come after these, if they are worth fetching.
  loop::Value sums;  ///< For the first row of the block of rows.
};

struct Tile : RowTile {
  Dim first_row;  ///< Within the item.
  loop::Value sums;
};

class ContractKernel {
 public:
  ContractKernel(KernelBuilder& b, const Target& target, Value anchor)
      : b_(b),
        problem_(anchor),
        lanes_(target.lanes),
        tile_(choose_tile(target, problem_)),
        columns_(b, problem_, tile_.vectors, lanes_),
        width_(columns_.width),
        panels_(columns_.count),
        blocks_(target, problem_, tile_),
        source_(make_row_source(b, problem_, min(blocks_.longest, blocks_.rows), lanes_)),
        depth_(target, tile_, *source_),
        group_size_(keeps_sums() ? min(panels_, panels_per_group) : panels_) {
    sums_ =
        b.scratch(DType::F32, (keeps_sums() ? group_size_ * blocks_.longest : tile_.rows) * width_);
    if (!problem_.is_packed() || is_half(problem_.weights().dtype()))
      staged_weights_ = b.scratch(DType::F32, depth_.taps * depth_.chunk * width_);
  }

  Dim emit() {
    const Dim units = product(problem_.batch) * blocks_.count;
    const auto [first, end] = b_.task_range(units * panels_);
    b_.loop(first / panels_, (end - 1) / panels_ + 1, units, [&](const Dim& unit) {
      start_row_block(unit, units);
      const Dim from = b_.let(max(first - unit * panels_, 0), panels_);
      const Dim count = b_.let(min(end - unit * panels_, panels_) - from - 1, panels_) + 1;
      b_.loop(
          0, ceil_div(count, group_size_), ceil_div(panels_, group_size_), [&](const Dim& group) {
            emit_group(from + group * group_size_, min(count - group * group_size_, group_size_));
          });
    });
    return units * panels_;
  }

 private:
  /// Whether sums wait in scratch memory from one block of the depth to the next.
  bool keeps_sums() const { return depth_.count != 1; }

  void start_row_block(const Dim& unit, const Dim& units) {
    item_ = problem_.item(b_, unit / blocks_.count);
    std::tie(first_row_, row_count_) = blocks_.span(b_, unit % blocks_.count);
    units_left_ = units - 1 - unit;
    source_->stage(item_, first_row_, row_count_);
  }

  void emit_group(const Dim& first_panel, const Dim& panel_count) {
    b_.loop(depth_.count, [&](const Dim& block) {
      const Dim length = b_.let(depth_.length(block), depth_.chunk + 1);
      b_.loop(0, panel_count, group_size_, [&](const Dim& member) {
        Step step{b_.let(first_panel + member, panels_), block, length};
        step.sums = b_.offset(sums_, keeps_sums() ? member * blocks_.longest * width_ : 0);
        if (problem_.is_packed()) {
          step.weights = packed_weights(step.panel, block);
          step.next = next_weights(step, first_panel, first_panel + panel_count);
        } else {
          columns_.stage(item_, step.panel,
                         {depth_.start(block), depth_.taps * length, depth_.taps * depth_.chunk},
                         staged_weights_);
          step.weights = staged_weights_;
        }
        emit_tiles(step);
      });
    });
  }

  loop::Value packed_weights(const Dim& panel, const Dim& block) {
    const Location start = *b_.locate(problem_.weights(), Dims(problem_.weights().rank(), 0));
    const Dim steps =
        (problem_.group(item_) * panels_ + panel) * problem_.depth + depth_.start(block);
    return b_.offset(start.buffer, start.address + steps * width_);
  }

  /// The next panel of the group, or else its next block, the next group, the first panel again for
  /// the next rows, or the next kernel's weights.
  loop::Value next_weights(const Step& step, const Dim& group_begin, const Dim& group_end) {
    loop::Value next = b_.next_weights(problem_.weights().dtype());
    const auto unless = [&](const Dim& remaining, const Dim& panel, const Dim& block) {
      next = b_.apply(Op::Select, {b_.holds(remaining - 1), packed_weights(panel, block), next});
    };
    unless(units_left_, 0, 0);
    unless(panels_ - group_end, group_end, 0);
    unless(depth_.count - 1 - step.block, group_begin, step.block + 1);
    unless(group_end - 1 - step.panel, step.panel + 1, step.block);
    return next;
  }

  void emit_tiles(const Step& step) {
    const Dim is_last_block = step.block + 1 - depth_.count;
    blocks_.for_tiles(b_, row_count_, [&](const RowTile& rows) {
      const Tile tile{rows, first_row_ + rows.start,
                      b_.offset(step.sums, keeps_sums() ? rows.start * width_ : 0)};
      b_.when_holds(is_last_block, [&] { prefetch_for_epilogue(step, tile); });
      blocks_.at_height(b_, tile, [&](int height) { multiply_in_float32(step, tile, height); });
      b_.when_holds(is_last_block, [&] { emit_epilogue(step, tile); });
    });
  }

  /// Picks where the tile finds its weights, and whether it widens them for the tiles after it.
  void multiply_in_float32(const Step& step, const Tile& tile, int height) {
    // Rows are cut evenly, so a tile of under half the full height is the only one.
    const bool alone = tile.count == 1 || 2 * height < tile_.rows;
    if (alone || !is_half(step.weights.type.element)) {
      multiply(step, tile, height, step.weights);
    } else {
      b_.when_holds(
          tile.number - 1, [&] { multiply(step, tile, height, staged_weights_); },
          [&] { multiply(step, tile, height, step.weights, staged_weights_); });
    }
  }

  void multiply(const Step& step, const Tile& tile, int height, const loop::Value& weights,
                const loop::Value& widened = {}) {
    TileSums sums(b_, height, tile_.vectors, lanes_);
    b_.when_holds(step.block - 1, [&] { sums.load(tile.sums); });
    std::vector<loop::Value> rows;
    for (int r = 0; r < height; ++r)
      rows.push_back(source_->row(b_.let(tile.first_row + r, blocks_.rows)));
    b_.loop(depth_.taps, [&](const Dim& tap) {
      const Dim along = source_->tap_offset(depth_.first_tap(step.block) + tap) +
                        depth_.start_in_run(step.block) * source_->interleaved;
      std::vector<loop::Value> runs;
      for (const loop::Value& row : rows) runs.push_back(b_.offset(row, along));
      const Dim start = tap * step.length * width_;
      sums.multiply({runs, source_->interleaved}, b_.offset(weights, start), step.length,
                    lookahead(step, tile, height, tap),
                    widened ? b_.offset(widened, start) : widened);
    });
    sums.store(tile.sums);
  }

  /// Between them, a step's tiles fetch as many weights as each of them reads.
  Lookahead lookahead(const Step& step, const Tile& tile, int height, const Dim& tap) {
    if (!step.next) return {};
    const int64_t per_turn = TileSums::unroll * width_;
    const Dim pace = b_.let(ceil_div(per_turn, tile.count), per_turn + 1);
    const Dim turns_before = (tile.number * depth_.taps + tap) * (step.length / TileSums::unroll);
    // Only a block of few rows has short tiles, and then each has more to fetch.
    const int64_t likely_count = height + 1 >= tile_.rows ? 8 : 1;
    const int64_t sharing = tile.count.is_constant() ? tile.count.value() : likely_count;
    const int64_t per_line = cache_line / static_cast<int64_t>(size_of(step.next.type.element));
    const int requests = std::min<int>(ceil_div(per_turn, sharing * per_line), TileSums::unroll);
    return {b_.offset(step.next, turns_before * pace), pace, requests};
  }

  /// Asks for the lines that the epilogue will read and write, so that they arrive while the tile
  /// multiplies. Their stride is too long for the hardware to see them coming.
  void prefetch_for_epilogue(const Step& step, const Tile& tile) {
    for_rows(tile, [&](const Dim&, const Dim& row) {
      const auto index = [&](int64_t column) {
        return b_.result_index(problem_.point(item_, row, step.panel * width_ + column));
      };
      prefetch_row([&](int64_t column) { return b_.locate_result(index(column)); });
      for (const auto& [name, input] : b_.group().body.inputs()) {
        if (is_residual(input))
          prefetch_row([&](int64_t column) { return *b_.locate(input, index(column)); });
      }
    });
  }

  /// `place` locates a column of the panel.
  void prefetch_row(const std::function<Location(int64_t)>& place) {
    const bool is_packed =
        width_ > packed_run && place(packed_run).address - place(0).address != packed_run;
    for (int64_t column = 0; column < width_; column += is_packed ? packed_run : floats_per_line)
      b_.prefetch(b_.offset(place(column).buffer, place(column).address));
  }

  /// Whether the epilogue takes an element of `input` for each of its own.
  bool is_residual(Value input) const {
    const auto reads_it = [&](const Node& node) {
      return node.role == Role::Pointwise && node.id > problem_.anchor->id &&
             std::ranges::count(node.operands, input) > 0;
    };
    return input.shape() == b_.result().shape() &&
           std::ranges::any_of(b_.group().body.nodes(), reads_it);
  }

  /// The epilogue reads the sums back from the first-level cache. That costs a few cycles a tile,
  /// and in return it is emitted once, and never competes with the tile for registers.
  void emit_epilogue(const Step& step, const Tile& tile) {
    for_rows(tile, [&](const Dim& r, const Dim& row) {
      columns_.for_columns(step.panel, [&](const Dim& column, const Lanes& lanes) {
        Evaluator evaluator(b_, lanes);
        evaluator.provide(problem_.anchor, b_.read({tile.sums, r * width_ + column}, lanes));
        evaluator.store_result(problem_.point(item_, row, step.panel * width_ + column));
      });
    });
  }

  /// `body` gets each row's number within the tile, and within the item.
  void for_rows(const Tile& tile, const std::function<void(const Dim&, const Dim&)>& body) {
    b_.loop(0, tile.height, tile_.rows,
            [&](const Dim& r) { body(r, b_.let(tile.first_row + r, blocks_.rows)); });
  }

  KernelBuilder& b_;
  Contraction problem_;
  int lanes_;
  RegisterTile tile_;
  Panels columns_;
  int64_t width_;  ///< Of a panel.
  Dim panels_;
  RowBlocks blocks_;
  std::unique_ptr<RowSource> source_;
  DepthBlocks depth_;
  Dim group_size_;
  loop::Value sums_;
  loop::Value staged_weights_;

  // The block of rows at hand.
  Dims item_;
  Dim first_row_;
  Dim row_count_;
  Dim units_left_;
};

}  // namespace

bool can_contract(const KernelBuilder& b, const Target& target, Value anchor) {
  if (!is_contraction(*anchor)) return false;
  const Contraction problem(anchor);
  if (!problem.is_packed()) return true;
  // Weights that were packed for another target, or are not stored as packed, go the slow way.
  const Dims& shape = problem.weights().shape();
  const int widest = best_tile(target, std::nullopt).vectors * target.lanes;
  if (!shape.back().is_constant() || shape.back() % target.lanes != 0 ||
      shape.back().value() > widest)
    return false;
  const Dims index = variables(shape);
  const std::optional<Location> at = b.locate(problem.weights(), index);
  return at && (at->address - dot(index, dense_strides(shape))).is_constant();
}

Dim emit_contract(KernelBuilder& b, const Target& target, Value anchor) {
  return ContractKernel(b, target, anchor).emit();
}

}  // namespace trivet::cpu
