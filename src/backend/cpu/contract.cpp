// Products and convolutions. A task is one panel of weights against one block of rows:
//
//   for each block of rows:              staged once, if it has to be
//     for each group of panels:          whose partial sums fit in scratch memory
//       for each block of the depth:     the rows' share of it stays in the second-level cache
//         for each panel:                its weights stay in the first-level cache
//           for each tile of rows:       which prefetches its share of the next weights
//             multiply, and after the last block run the epilogue
//
// Every sum is taken in an order that depends on the sizes alone.
#include <algorithm>
#include <cstdlib>
#include <set>

#include "backend/cpu/contraction.h"
#include "backend/cpu/register_tile.h"
#include "backend/cpu/skeletons.h"
#include "backend/evaluator.h"
#include "ops/ops.h"
#include "support/memory.h"

namespace trivet::cpu {
namespace {

int64_t knob(const char* name, int64_t value) {
  const char* s = std::getenv(name);
  return s ? std::atol(s) : value;
}

constexpr auto float_bytes = static_cast<int64_t>(sizeof(float));
constexpr int64_t floats_per_line = cache_line / float_bytes;

bool is_packed(Value anchor) { return anchor->attributes.contains("columns"); }

RegisterTile tile_for(const Target& target, const Contraction& problem) {
  if (is_packed(problem.anchor)) {
    return register_tile(target, problem.anchor->operands[1].size(-1).value() / target.lanes);
  }
  const Dim& columns = problem.columns;
  return best_tile(target, columns.is_constant() ? std::optional(columns.value()) : std::nullopt);
}

/// The longest block of the depth.
int64_t depth_limit(const Target& target) {
  return knob("KC", 768) * target.l2_bytes / (512 * 1024);
}

/// The most rows in a block.
int64_t row_limit(const Target& target, const Contraction& problem, const RegisterTile& tile) {
  const bool weights_stay =
      proves_le(problem.depth * problem.columns * float_bytes, target.l2_bytes / knob("WS", 2));
  return tile.rows * (weights_stay ? knob("RS", 8) : knob("RL", 44));
}

/// `total` cut into `parts` whose lengths differ by at most one. The longer ones come first.
struct EvenCut {
  EvenCut(loop::Builder& b, const Dim& total, const Dim& parts, const Dim& longest)
      : base(b.let(total / parts, longest + 1)), longer(b.let(total % parts, parts)) {}

  Dim start(const Dim& part) const { return part * base + min(part, longer); }
  Dim length(const Dim& part) const { return base + min(max(longer - part, 0), 1); }

  Dim base;
  Dim longer;
};

class ContractKernel {
 public:
  ContractKernel(KernelBuilder& b, const Target& target, Value anchor)
      : b_(b),
        problem_(anchor),
        lanes_(target.lanes),
        tile_(tile_for(target, problem_)),
        width_(int64_t{tile_.vectors} * lanes_),
        panels_(ceil_div(problem_.columns, width_)),
        rows_(product(problem_.rows)),
        row_blocks_(ceil_div(rows_, row_limit(target, problem_, tile_))),
        block_rows_(rows_.is_constant() ? ceil_div(rows_, row_blocks_)
                                        : Dim(row_limit(target, problem_, tile_))),
        source_(make_row_source(b, problem_, min(block_rows_, rows_), lanes_)) {
    cut_depth(depth_limit(target));
    group_size_ = depth_blocks_ == 1 ? panels_ : min(panels_, knob("GP", 8));
    sums_ = b.scratch(DType::F32,
                      (depth_blocks_ == 1 ? tile_.rows : block_rows_ * group_size_) * width_);
    if (!is_packed(anchor))
      staged_weights_ = b.scratch(DType::F32, taps_per_block_ * chunk_ * width_);
  }

  Dim emit() {
    const Dim units = product(problem_.batch) * row_blocks_;
    const auto range = b_.task_range(units * panels_);
    const Dim first = range.first;
    const Dim end = range.second;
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
  /// Short depths are one block. Longer ones are cut at each tap, and each run into equal chunks.
  void cut_depth(int64_t limit) {
    const Dim& run = source_->run;
    const bool whole = proves_le(problem_.depth, limit);
    taps_per_block_ = whole ? source_->taps : 1;
    chunks_ = max(ceil_div(run, limit), 1);
    chunk_ = chunks_ == 1
                 ? run
                 : (run.is_constant() ? ceil_div(run, chunks_ * floats_per_line) * floats_per_line
                                      : limit);
    if (run.is_constant() && chunks_ != 1) chunks_ = ceil_div(run, chunk_);
    depth_blocks_ = whole ? 1 : source_->taps * chunks_;
  }

  /// Where a block of the depth starts.
  Dim block_start(const Dim& block) const {
    return block / chunks_ * source_->run + block % chunks_ * chunk_;
  }

  void start_row_block(const Dim& unit, const Dim& units) {
    item_.clear();
    for (const Dim& i : unflatten(unit / row_blocks_, problem_.batch)) {
      item_.push_back(b_.let(i, problem_.batch[item_.size()]));
    }
    const EvenCut blocks(b_, rows_, row_blocks_, block_rows_);
    first_row_ = b_.let(blocks.start(unit % row_blocks_), rows_);
    row_count_ = b_.let(blocks.length(unit % row_blocks_) - 1, block_rows_) + 1;
    units_left_ = units - 1 - unit;
    source_->stage(item_, first_row_, row_count_);
  }

  void emit_group(const Dim& first_panel, const Dim& panel_count) {
    b_.loop(depth_blocks_, [&](const Dim& block) {
      const Dim length = b_.let(min(source_->run - block % chunks_ * chunk_, chunk_), chunk_ + 1);
      b_.loop(0, panel_count, group_size_, [&](const Dim& member) {
        const Dim panel = b_.let(first_panel + member, panels_);
        Step step{panel, block, length, weights(panel, block, length)};
        if (is_packed(problem_.anchor))
          step.next = next_weights(first_panel, panel_count, member, block);
        emit_tiles(step, member);
      });
    });
  }

  /// One block of one panel.
  struct Step {
    Dim panel;
    Dim block;
    Dim length;  ///< Of each of its runs.
    loop::Value weights;
    loop::Value next;  ///< The weights that will be needed after these, if they are worth fetching.
  };

  loop::Value packed(const Dim& panel, const Dim& k) {
    const Value weights = problem_.anchor->operands[1];
    const Location start = *b_.locate(weights, Dims(weights.rank(), 0));
    return b_.offset(
        start.buffer,
        start.address + ((problem_.group(item_) * panels_ + panel) * problem_.depth + k) * width_);
  }

  /// Weights that are not packed already are packed here, a block at a time.
  loop::Value weights(const Dim& panel, const Dim& block, const Dim& length) {
    if (is_packed(problem_.anchor)) return packed(panel, block_start(block));
    b_.loop(0, taps_per_block_ * length, taps_per_block_ * chunk_, [&](const Dim& i) {
      const Dim k = b_.let(block_start(block) + i, problem_.depth);
      for_columns(panel, [&](const Dim& column, const Lanes& lanes) {
        const Dims index = problem_.weight_index(item_, k, panel * width_ + column);
        b_.write({staged_weights_, i * width_ + column},
                 Evaluator(b_, lanes).value(problem_.anchor->operands[1], index), lanes);
      });
    });
    return staged_weights_;
  }

  loop::Value next_weights(const Dim& first_panel, const Dim& panel_count, const Dim& member,
                           const Dim& block) {
    const auto pick = [&](const Dim& condition, const loop::Value& then,
                          const loop::Value& otherwise) {
      return b_.apply(Op::Select, {b_.holds(condition), then, otherwise});
    };
    const Dim next_group = first_panel + panel_count;
    const loop::Value after_all = pick(units_left_ - 1, packed(0, 0), b_.next_weights());
    const loop::Value after_group =
        pick(panels_ - 1 - next_group, packed(next_group, 0), after_all);
    const loop::Value after_block =
        pick(depth_blocks_ - 2 - block, packed(first_panel, block_start(block + 1)), after_group);
    return pick(panel_count - 2 - member, packed(first_panel + member + 1, block_start(block)),
                after_block);
  }

  /// The heights that tiles can have, tallest first. Tiles of two neighbouring heights cover any
  /// number of rows exactly, so none does work that is thrown away.
  std::set<int, std::greater<>> tile_heights() const {
    std::set<int, std::greater<>> heights;
    const int64_t least = rows_.is_constant() ? (rows_ / row_blocks_).value() : 1;
    for (int64_t count = least; count <= block_rows_.value(); ++count) {
      const int64_t tiles = trivet::ceil_div(count, int64_t{tile_.rows});
      heights.insert(
          {static_cast<int>(count / tiles), static_cast<int>(trivet::ceil_div(count, tiles))});
    }
    return heights;
  }

  void emit_tiles(const Step& step, const Dim& member) {
    const Dim most_tiles = ceil_div(block_rows_, tile_.rows);
    const Dim tiles = b_.let(ceil_div(row_count_, tile_.rows) - 1, most_tiles) + 1;
    const EvenCut cut(b_, row_count_, tiles, tile_.rows);
    const std::set<int, std::greater<>> heights = tile_heights();
    b_.loop(0, tiles, most_tiles, [&](const Dim& tile) {
      const Dim start = b_.let(cut.start(tile), block_rows_);
      const Dim height = b_.let(cut.length(tile), tile_.rows + 1);
      const loop::Value sums =
          depth_blocks_ == 1 ? sums_ : b_.offset(sums_, (member * block_rows_ + start) * width_);
      choose_height(height, heights.begin(), heights.end(), [&](int rows) {
        emit_tile(step, first_row_ + start, rows, sums, tile, tiles);
      });
      b_.when_holds(step.block + 1 - depth_blocks_,
                    [&] { emit_epilogue(step.panel, first_row_ + start, height, sums); });
    });
  }

  template <class Iterator>
  void choose_height(const Dim& height, Iterator next, Iterator end,
                     const std::function<void(int)>& body) {
    const int rows = *next++;
    if (next == end) {
      body(rows);
    } else {
      b_.when_holds(
          height - rows, [&] { body(rows); }, [&] { choose_height(height, next, end, body); });
    }
  }

  void emit_tile(const Step& step, const Dim& first_row, int height, const loop::Value& sums,
                 const Dim& tile, const Dim& tiles) {
    TileSums sum(b_, height, tile_.vectors, lanes_);
    b_.when_holds(step.block - 1, [&] { sum.load(sums); });
    std::vector<loop::Value> rows;
    for (int r = 0; r < height; ++r) rows.push_back(source_->row(b_.let(first_row + r, rows_)));
    // Between them, the tiles fetch as many floats as they read.
    const int64_t per_turn = TileSums::unroll * width_;
    const Dim pace = b_.let(ceil_div(per_turn, tiles), per_turn + 1);
    // Only a block with few rows has short tiles, and then each has more to fetch.
    const int64_t sharers =
        tiles.is_constant() ? tiles.value() : (height + 1 >= tile_.rows ? 8 : 1);
    const int requests =
        std::clamp<int>(trivet::ceil_div(per_turn, sharers * floats_per_line), 1, TileSums::unroll);
    b_.loop(taps_per_block_, [&](const Dim& i) {
      const Dim along =
          source_->tap_offset(step.block / chunks_ + i) + step.block % chunks_ * chunk_;
      std::vector<loop::Value> runs;
      for (const loop::Value& row : rows) runs.push_back(b_.offset(row, along));
      Lookahead lookahead{{}, pace, requests};
      if (step.next && knob("PF", 1))
        lookahead.start = b_.offset(
            step.next, (tile * taps_per_block_ + i) * (step.length / TileSums::unroll) * pace);
      sum.multiply(runs, b_.offset(step.weights, i * step.length * width_), step.length, lookahead);
    });
    sum.store(sums);
  }

  /// The epilogue reads the sums back from the first-level cache. That costs a few cycles a tile,
  /// and in return it is emitted once, and never competes with the tile for registers.
  void emit_epilogue(const Dim& panel, const Dim& first_row, const Dim& height,
                     const loop::Value& sums) {
    b_.loop(0, height, tile_.rows, [&](const Dim& r) {
      const Dim row = b_.let(first_row + r, rows_);
      for_columns(panel, [&](const Dim& column, const Lanes& lanes) {
        Evaluator evaluator(b_, lanes);
        evaluator.provide(problem_.anchor, b_.read({sums, r * width_ + column}, lanes));
        evaluator.store_result(problem_.point(item_, row, panel * width_ + column));
      });
    });
  }

  /// Over the columns of a panel that exist, counted from the panel's start.
  void for_columns(const Dim& panel, const KernelBuilder::VectorBody& body) {
    const Dim count = min(problem_.columns - panel * width_, width_);
    b_.for_vectors(0, b_.let(count, width_ + 1), min(problem_.columns, width_), lanes_, body);
  }

  KernelBuilder& b_;
  Contraction problem_;
  int lanes_;
  RegisterTile tile_;
  int64_t width_;  ///< Of a panel.
  Dim panels_;
  Dim rows_;
  Dim row_blocks_;
  Dim block_rows_;  ///< The most that a block has.
  std::unique_ptr<RowSource> source_;
  Dim taps_per_block_;
  Dim chunks_;  ///< In each run.
  Dim chunk_;
  Dim depth_blocks_;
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
  if (!is_packed(anchor)) return true;
  // Weights that were packed for another target, or that are not stored as packed, go the slow way.
  const Value weights = anchor->operands[1];
  const Dim& width = weights.size(-1);
  if (!width.is_constant() || width % target.lanes != 0 ||
      width.value() > target.lanes * target.registers / 8)
    return false;
  const Dims index = variables(weights.shape());
  const std::optional<Location> at = b.locate(weights, index);
  return at && (at->address - dot(index, dense_strides(weights.shape()))).is_constant();
}

Dim emit_contract(KernelBuilder& b, const Target& target, Value anchor) {
  return ContractKernel(b, target, anchor).emit();
}

}  // namespace trivet::cpu
