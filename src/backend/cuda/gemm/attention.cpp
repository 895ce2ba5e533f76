// The attention primitive. A block takes some rows of one head, and each warp keeps the scores and
// the results of its own rows in registers:
//
//   for each tile of the keys that any of the rows sees:
//     multiply by the keys
//     turn the scores into weights     the model's own arithmetic, the masks, and the softmax
//     multiply by the values
//   run the epilogue
//
// In the ragged form a block's rows may be of several sequences, which it takes one after another.
// Where the blocks would be too few, as in decoding, several share the tiles of keys.
#include "backend/cuda/gemm/head_tiles.h"
#include "backend/cuda/gemm/online_softmax.h"
#include "backend/cuda/gemm/splits.h"
#include "backend/cuda/gemm/templates.h"
#include "backend/cuda/gemm/tile_epilogue.h"
#include "backend/cuda/kernels/threads.h"
#include "ir/expr/shape.h"

namespace trivet::cuda {
namespace {

constexpr int most_splits = 32;
/// Fewer take less time than merging does.
constexpr int keys_per_split = 256;
/// So many splits are loaded at once.
constexpr int merged_at_once = 8;

class AttentionKernel {
 public:
  AttentionKernel(KernelBuilder& b, const Gpu& gpu)
      : b_(b),
        gpu_(gpu),
        heads_(b, gpu),
        most_split_blocks_(2 * gpu.multiprocessors),
        grid_{product(heads_.second.batch), ceil_div(heads_.rows(), tiling_.rows),
              ceil_div(heads_.second.n, tiling_.columns)},
        splits_(count_splits()) {}

  Dim emit() {
    place_block();
    admit_next_kernel(b_);
    await_earlier_kernels(b_);
    seen_.emplace(b_, anchor_, part(item_, 0, -1));
    for_sequences([&](const SeenKeys::Sight& sight) { attend(sight); });
    barrier(b_);
    TileEpilogue epilogue(
        b_,
        {heads_.rows(), heads_.second.n, anchor_, std::bind_front(&AttentionKernel::point, this)},
        tiling_, corner_);
    const auto finish = [&] { epilogue.finish(std::bind_front(&AttentionKernel::result, this)); };
    if (splits_ == 1) {
      finish();
    } else {
      b_.when(join_splits(epilogue), finish);
    }
    Dim blocks = product(grid_) * splits_;
    // On tensor cores two blocks do each other little harm, and then leave room for the next GEMM.
    spread_evenly(b_, gpu_,
                  kind_ == Weights::Rounded ? max(blocks, gpu_.multiprocessors + 1) : blocks);
    return blocks;
  }

 private:
  Dim count_splits() const {
    if (b_.numerics().batch_invariant) return 1;
    const Dim room = min(most_split_blocks_ / max(product(grid_), 1), most_splits);
    return max(min(room, ceil_div(all_keys_, keys_per_split)), 1);
  }

  void place_block() {
    const Dim task = b_.task(product(grid_) * splits_);
    const Dim splits = splits_.is_constant() ? splits_ : b_.let(splits_ - 1, most_splits) + 1;
    tile_ = b_.let(task / splits, product(grid_));
    const Dims at = unflatten(tile_, grid_);
    head_ = b_.let(at[0], grid_[0]);
    item_ = heads_.second.item(b_, head_);
    corner_ = {b_.let(at[1], grid_[1]) * tiling_.rows, b_.let(at[2], grid_[2]) * tiling_.columns,
               b_.let(task % splits, splits)};
    bound_splits_ = splits;
  }

  Dims point(const Dim& row, const Dim& column) const {
    return join(heads_.position(item_, row), {column});
  }

  /// A sequence is a run of queries each of which sees some key that the one before sees.
  void for_sequences(const std::function<void(const SeenKeys::Sight&)>& body) {
    const Dim& count = anchor_.dim(-2);
    const Dim first = b_.let(corner_.row / heads_.run, count);
    const Dim last =
        b_.let((min(corner_.row + tiling_.rows, heads_.rows()) - 1) / heads_.run, count);
    if (!form_.ragged) return body(seen_->narrow({{first, last + 1}, {0, all_keys_}}));
    const loop::Value start = b_.variable(b_.index(first));
    b_.loop(first, last + 1, count, [&](const Dim& query) {
      const Interval own = seen_->of(query);
      const Interval next = seen_->of(b_.let(min(query + 1, last), count));
      const Dim shared = min(own.end, next.end) - max(own.begin, next.begin);
      b_.when_holds(-min(shared, last - query), [&] {
        const Interval queries{b_.bind(b_.get(start), count), query + 1};
        body({queries, seen_->narrow({queries, {0, all_keys_}}).keys});
        b_.set(start, b_.index(query + 1));
      });
    });
  }

  /// Leaves the partial results of these queries in shared memory.
  void attend(const SeenKeys::Sight& sight) {
    const int keys = tiling_.depth;
    const Dim all_tiles = ceil_div(all_keys_, keys);
    // Short sequences start in different splits.
    const Dim turn =
        form_.ragged ? (corner_.split + sight.queries.begin) % bound_splits_ : corner_.split;
    const Dim first = sight.keys.begin / keys + turn;
    const Dim count = max(ceil_div(ceil_div(sight.keys.end, keys) - first, bound_splits_), 0);
    const Dim steps = count.is_constant() ? count : b_.let(count, all_tiles + 1);
    const auto key_tile = [&](const Dim& step) -> KeyTile {
      const Dim key = b_.let(first + step * bound_splits_, all_tiles) * keys;
      if (!SeenKeys::is_paged(anchor_)) return {key, key, step % 2};
      const Dim slot = seen_->slot_of(key / keys_per_page) + key % keys_per_page;
      return {key, b_.let(slot / keys, slots_ / keys) * keys, step % 2};
    };

    HeadTiles tiles(b_, heads_, head_, corner_.row, corner_.column, sight.keys);
    reserve_memory(tiles);
    // Beside the rounding of weights, a long sum loses nothing.
    const bool is_rounded = kind_ == Weights::Rounded;
    Accumulators mixed(b_, tiling_, is_rounded, is_rounded ? 1 : all_tiles);
    OnlineSoftmax softmax(b_, mixed.row_fragments(), kind_);
    const Interval rows{sight.queries.begin * heads_.run - corner_.row,
                        sight.queries.end * heads_.run - corner_.row};
    const auto [first_row, end_row] = mixed.rows_of_warp();
    const Dim busy =
        heads_.in_squares ? 0 : min(rows.end - 1 - first_row, end_row - 1 - rows.begin);
    const std::vector<Row> own = rows_of(mixed);

    if (form_.ragged) barrier(b_);  // The sequence before may still be using the tiles.
    b_.when_holds(steps - 1, [&] {
      tiles.start_queries();
      tiles.start(key_tile(0));
    });
    b_.loop(0, steps, all_tiles, [&](const Dim& step) {
      commit_copies(b_);
      await_copies(b_, 0);
      if (heads_.in_squares) show_to_products(b_);
      barrier(b_);
      b_.when_holds(steps - 2 - step, [&] { tiles.start(key_tile(step + 1)); });
      const KeyTile tile = key_tile(step);
      Accumulators products(b_, heads_.scores, heads_.scores_on_tensor_cores, 1);
      const Scores scores = prepare_scores(products, own, tile);
      tiles.multiply(tile, products, busy);
      b_.when_holds(busy, [&] {
        Fragments weights = score(products, scores, own, tile);
        for (size_t r = 0; r < weights.size(); ++r) softmax.weigh(r, weights[r], mixed);
        tiles.mix(tile, weights, mixed);
      });
    });
    if (!form_.ragged) barrier(b_);
    keep(mixed, softmax, rows);
  }

  /// The results take the tiles' place, unless another sequence may follow.
  void reserve_memory(HeadTiles& tiles) {
    const int64_t results = tiling_.sums_bytes();
    results_ = b_.shared(DType::U8, form_.ragged ? results : std::max(results, tiles.bytes()));
    tiles.place(form_.ragged ? b_.shared(DType::U8, tiles.bytes()) : results_);
  }

  /// One of a thread's rows. Beyond the last, it is computed as the last.
  struct Row {
    Dims position;
    Interval seen;
  };

  std::vector<Row> rows_of(const Accumulators& mixed) {
    std::vector<Row> rows;
    for (size_t r = 0; r < mixed.row_fragments(); ++r) {
      for (int half = 0; half < 2; ++half) {
        const Dim row = clamp_index(b_, corner_.row + mixed.row(r, half), heads_.rows());
        const Dims at = heads_.position(item_, row);
        rows.push_back({at, seen_->of(at.back())});
      }
    }
    return rows;
  }

  /// One or two neighbouring scores. Beyond the last slot, they are computed as the last.
  struct Score {
    Dims index;
    Evaluator evaluator;
  };

  /// By the thread's rows, and then along each.
  using Scores = std::vector<std::vector<Score>>;

  /// A mask of keys alone takes few registers, and is loaded now, so that the multiplying hides the
  /// wait.
  Scores prepare_scores(const Accumulators& products, const std::vector<Row>& rows,
                        const KeyTile& tile) {
    Scores scores;
    for (const Row& row : rows) {
      std::vector<Score>& line = scores.emplace_back();
      for (size_t c = 0; c < tiling_.depth / fragment_columns; ++c) {
        for (int i = 0; i < 2; i += score_lanes_) {
          const Dim slot = tile.first_slot + products.column(c) + i;
          const Dim vector = clamp_index(b_, slot / score_lanes_, slots_ / score_lanes_);
          line.push_back({join(row.position, {vector * score_lanes_ + b_.lane(score_lanes_)}),
                          Evaluator(b_, {score_lanes_})});
          for (const Value x : key_masks_) line.back().evaluator.value(x, line.back().index);
        }
      }
    }
    return scores;
  }

  Values find_key_masks() const {
    if (!heads_.first || may_fail(b_.group().body)) return {};
    Values found = side_operands(b_.group().body, heads_.first->anchor);
    std::erase_if(found, [&](Value x) {
      return !x->is(prim::broadcast) || x.shape() != anchor_->operands[0].shape() ||
             (x->operands[0].rank() > 1 && x->operands[0].dim(-2) != 1);
    });
    return found;
  }

  loop::Value evaluate(Score& score, const loop::Value& product) {
    if (heads_.first) score.evaluator.provide(heads_.first->anchor, product);
    return b_.broadcast(score.evaluator.value(anchor_->operands[0], score.index), score_lanes_);
  }

  Fragments score(Accumulators& products, Scores prepared, const std::vector<Row>& rows,
                  const KeyTile& tile) {
    b_.comment("Turn the products into scores, and those into weights.");
    Fragments scores = products.totals();
    for (size_t r = 0; r < scores.size(); ++r) {
      std::vector<loop::Value> pairs;
      for (int half = 0; half < 2; ++half) {
        const Interval seen = within(tile, rows[2 * r + half].seen);
        std::vector<Score>& line = prepared[2 * r + half];
        for (size_t c = 0; c < scores[r].size(); ++c) {
          const auto from_lane = [&](int i) {
            return evaluate(line[(2 * c + i) / score_lanes_],
                            b_.extract(scores[r][c], 2 * half + i, score_lanes_));
          };
          loop::Value x = from_lane(0);
          if (score_lanes_ == 1) x = b_.join_lanes(x, from_lane(1));
          pairs.push_back(hide(x, seen, products.column(c)));
        }
      }
      for (size_t c = 0; c < scores[r].size(); ++c)
        scores[r][c] = b_.join_lanes(pairs[c], pairs[scores[r].size() + c]);
    }
    return scores;
  }

  /// Counted from the tile's first key, so that it is in 32 bits.
  Interval within(const KeyTile& tile, const Interval& keys) {
    const auto clamped = [&](const Dim& key) -> Dim {
      const Dim at = key - tile.first_key;
      if (proves_le(at, 0)) return 0;
      if (proves_le(tiling_.depth, at)) return tiling_.depth;
      return b_.let(max(min(at, tiling_.depth), 0), tiling_.depth + 1);
    };
    return {clamped(keys.begin), clamped(keys.end)};
  }

  loop::Value hide(loop::Value pair, const Interval& seen, const Dim& column) {
    const Dim key = column + b_.lane(2);
    const loop::Value never = b_.constant(identity(Op::Max, DType::F32));
    for (const Dim& margin : {key - seen.begin, seen.end - 1 - key}) {
      if (!proves_le(0, margin)) pair = b_.apply(Op::Select, {b_.holds(margin), pair, never});
    }
    return pair;
  }

  /// In shared memory a row of results is followed by its top and its sum.
  loop::Value result_at(const Dim& row, const Dim& column) {
    return b_.offset(b_.bitcast(results_, DType::F32), row * tiling_.sums_stride() + column);
  }

  void keep(Accumulators& mixed, OnlineSoftmax& softmax, const Interval& rows) {
    const Fragments totals = mixed.totals();
    for (size_t r = 0; r < totals.size(); ++r) {
      const loop::Value tops = softmax.tops(r);
      const loop::Value sums = softmax.sums(r);
      for (int half = 0; half < 2; ++half) {
        const Dim row = mixed.row(r, half);
        b_.when_holds(form_.ragged ? min(row - rows.begin, rows.end - 1 - row) : 0, [&] {
          for (size_t c = 0; c < totals[r].size(); ++c)
            b_.store(result_at(row, mixed.column(c)), b_.extract(totals[r][c], 2 * half, 2));
          b_.when_holds(-mixed.column(0), [&] {
            b_.store(result_at(row, tiling_.columns),
                     b_.join_lanes(b_.extract(tops, half), b_.extract(sums, half)));
          });
        });
      }
    }
  }

  /// Gives whether this block has the whole results, and goes on.
  loop::Value join_splits(TileEpilogue& epilogue) {
    const int64_t floats = tiling_.sums_bytes() / 4;
    const loop::Value scratch =
        b_.scratch(DType::F32, min(splits_ - 1, 1) * most_split_blocks_ * floats);
    const auto published = [&](const Dim& split, const Dim& row, const Dim& column) {
      const Dim block = b_.let(tile_ * bound_splits_ + split, most_split_blocks_);
      return b_.offset(scratch, block * floats + row * tiling_.sums_stride() + column);
    };
    const loop::Value goes_on = b_.variable(b_.holds(1 - bound_splits_));
    b_.when_holds(bound_splits_ - 2, [&] {
      b_.comment("Several blocks share the keys. The last to publish its results goes on.");
      epilogue.for_vectors([&](const Dim& row, const Dim& column) {
        const auto publish = [&](const Dim& from, int lanes) {
          b_.store(published(corner_.split, row, from), b_.load(result_at(row, from), lanes));
        };
        publish(column, epilogue.lanes());
        b_.when_holds(-column, [&] { publish(tiling_.columns, 2); });
      });
      b_.set(goes_on, arrives_last(b_, b_.thread(tiling_.threads()), b_.shared(DType::U32, 1),
                                   tile_, bound_splits_));
      b_.when(b_.get(goes_on), [&] {
        epilogue.for_vectors([&](const Dim& row, const Dim& column) {
          const Partial all = merge_splits(epilogue.lanes(), [&](const Dim& split) -> Partial {
            const loop::Value pair = load_fresh(b_, published(split, row, tiling_.columns), 2);
            return {b_.extract(pair, 0), b_.extract(pair, 1),
                    load_fresh(b_, published(split, row, column), epilogue.lanes())};
          });
          b_.store(result_at(row, column), all.mixed);
          b_.when_holds(-column, [&] { b_.store(result_at(row, tiling_.columns + 1), all.sum); });
        });
        barrier(b_);
      });
    });
    return b_.get(goes_on);
  }

  Partial merge_splits(int lanes, const std::function<Partial(const Dim&)>& load) {
    const Partial none = empty_partial(b_, lanes);
    const Partial all{b_.variable(none.top), b_.variable(none.sum), b_.variable(none.mixed)};
    const auto so_far = [&] {
      return Partial{b_.get(all.top), b_.get(all.sum), b_.get(all.mixed)};
    };
    b_.loop(ceil_div(bound_splits_, merged_at_once), [&](const Dim& batch) {
      std::vector parts{so_far()};
      for (int i = 0; i < merged_at_once; ++i) {
        const Dim split = batch * merged_at_once + i;
        // Beyond the last split, that one is loaded again, and taken for one of no keys.
        const Partial part = load(clamp_index(b_, split, bound_splits_));
        const auto pick = [&](const loop::Value& own, const loop::Value& empty) {
          return b_.apply(Op::Select, {b_.holds(bound_splits_ - 1 - split), own, empty});
        };
        parts.push_back(
            {pick(part.top, none.top), pick(part.sum, none.sum), pick(part.mixed, none.mixed)});
      }
      const Partial merged = merge(b_, parts, kind_);
      b_.set(all.mixed, merged.mixed);
      b_.set(all.sum, merged.sum);
      b_.set(all.top, merged.top);
    });
    return so_far();
  }

  loop::Value result(const Dim& row, const Dim& column, int lanes) {
    const loop::Value sum = b_.load(result_at(row, tiling_.columns + 1), 1);
    const loop::Value zero = b_.constant_like(sum, 0);
    loop::Value has_result = b_.holds(all_keys_ - 1);
    if (form_.zeros) has_result = b_.apply(Op::Not, {b_.apply(Op::Equal, {sum, zero})});
    if (form_.drops_nans) has_result = b_.apply(Op::Less, {zero, sum});
    const loop::Value factor = b_.apply(Op::Div, {b_.constant_like(sum, 1), sum});
    const loop::Value x = b_.apply(Op::Mul, {b_.load(result_at(row, column), lanes), factor});
    return b_.apply(Op::Select, {has_result, x, zero});
  }

  KernelBuilder& b_;
  const Gpu& gpu_;
  Heads heads_;
  const Tiling& tiling_ = heads_.mixed;
  Value anchor_ = heads_.second.anchor;
  attr::Attention form_ = anchor_->as<attr::Attention>();
  Weights kind_ = heads_.weight_type == DType::F32 ? Weights::Exact : Weights::Rounded;
  Dim all_keys_ = SeenKeys::count(anchor_);
  Dim slots_ = heads_.second.k;
  int score_lanes_ = slots_ % 2 == 0 ? 2 : 1;
  Values key_masks_ = find_key_masks();
  int most_split_blocks_;
  Dims grid_;  ///< Heads of keys, tiles of rows, and tiles of the values' columns.
  Dim splits_;

  // The block's own.
  Dim bound_splits_;  ///< The same number, as a variable that keeps indices simple.
  Dim tile_;
  Dim head_;
  Dims item_;
  Corner corner_;
  std::optional<SeenKeys> seen_;
  loop::Value results_;
};

}  // namespace

Dim emit_attention(KernelBuilder& b, const Gpu& gpu) { return AttentionKernel(b, gpu).emit(); }

}  // namespace trivet::cuda
