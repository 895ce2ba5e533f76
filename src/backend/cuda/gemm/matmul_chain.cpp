// Two matmuls with reductions along the rows between them. A block takes a few queries of one
// head, and their scores never leave its shared memory:
//
//   multiply the queries by a tile of keys
//   sweep the rows, once for each reduction     a few threads to a row
//   turn the scores into weights, and multiply those by the tile's values
//   run the epilogue
//
// Where the keys are more than one tile, each sweep computes the scores again, tile by tile. That
// keeps the graph's own arithmetic, whatever it is, and needs no memory that grows with the length.
#include <algorithm>

#include "backend/cuda/gemm/templates.h"
#include "backend/cuda/gemm/tile_epilogue.h"
#include "ir/expr/shape.h"
#include "support/memory.h"

namespace trivet::cuda {
namespace {

/// Of the two matmuls. The first one's columns are the second one's K: a tile of keys.
struct Tilings {
  Tiling scores;
  Tiling mixed;

  int64_t shared_bytes(int element_bytes) const {
    return scores.shared_bytes(element_bytes) + mixed.shared_bytes(element_bytes);
  }
};

Tilings tile_gemms(const GpuGemm& scores, const GpuGemm& mixed, int keys, int element_bytes) {
  // A head of up to 256 bytes is one tile wide, and one step deep.
  const int widest = 256 / element_bytes;
  const auto cover = [&](const Dim& width, int multiple) {
    return static_cast<int>(std::min<int64_t>(round_up(likely(width), multiple), widest));
  };
  const bool one_step = proves_le(scores.k, widest);
  const int depth = one_step ? cover(scores.k, fragment_depth) : widest / 2;
  // More queries to a block were slower on an H100, also where the blocks are many.
  return {{fragment_rows, keys, depth, 1, 8, 1, one_step ? 1 : 2},
          {fragment_rows, cover(mixed.n, 4 * fragment_columns), keys, 1, 4, 2, 1}};
}

Tilings choose_tilings(const Gpu& gpu, const GpuGemm& scores, const GpuGemm& mixed) {
  constexpr int least_keys = 64;  // A fragment for each warp.
  constexpr int most_keys = 512;  // 32 scores for each thread's registers.
  const int element_bytes = std::max(scores.element_bytes(), mixed.element_bytes());
  // A loop over tiles also keeps its addresses in registers, so its tiles are smaller.
  const int64_t whole = round_up(likely(scores.n), least_keys);
  int keys = whole <= most_keys ? static_cast<int>(whole) : most_keys / 4;
  const auto tilings = [&] { return tile_gemms(scores, mixed, keys, element_bytes); };
  while (keys > least_keys && tilings().shared_bytes(element_bytes) > gpu.shared_bytes)
    keys -= least_keys;
  return tilings();
}

class ChainKernel {
 public:
  ChainKernel(KernelBuilder& b, const Gpu& gpu, const Values& anchors)
      : b_(b),
        gpu_(gpu),
        first_(anchors[0]),
        second_(anchors[1]),
        tilings_(choose_tilings(gpu, first_, second_)),
        threads_(tilings_.scores.threads()),
        row_threads_(threads_ / tilings_.scores.rows),
        lanes_(lanes_dividing(first_.n)),
        grid_{product(first_.batch), ceil_div(anchors[0].dim(-2), tilings_.scores.rows),
              ceil_div(second_.n, tilings_.mixed.columns)},
        place_(unflatten(b.task(product(grid_)), grid_)),
        item_(second_.item(b, place_[0])),
        corner_{b.let(place_[1], grid_[1]) * tilings_.mixed.rows,
                b.let(place_[2], grid_[2]) * tilings_.mixed.columns},
        scores_(b, gpu, first_, first_.item(b, place_[0]), tilings_.scores),
        weights_(b, second_.left(item_), OperandTile::Side::Left, tilings_.mixed.rows,
                 tilings_.mixed.depth, threads_),
        values_(b, second_.right(item_), OperandTile::Side::Right, tilings_.mixed.columns,
                tilings_.mixed.depth, threads_),
        sums_memory_(b.shared(DType::U8, std::max(scores_.bytes(), tilings_.mixed.sums_bytes()))),
        weights_memory_(b.shared(DType::U8, weights_.bytes())),
        values_memory_(b.shared(DType::U8, values_.bytes())),
        row_(b.thread(threads_) / row_threads_) {
    const Dim queries = anchors[0].dim(-2);
    row_of_all_ = dot(item_, dense_strides(second_.batch)) * queries +
                  clamp_index(b, corner_.row + row_, queries);
  }

  Dim emit() {
    admit_next_kernel(b_);
    await_earlier_kernels(b_);
    Accumulators mixed(b_, tilings_.mixed, second_.suits_tensor_cores(gpu_),
                       ceil_div(second_.k, tilings_.mixed.depth));
    const Dim& keys = first_.n;
    b_.when_holds(
        min(keys - 1, tilings_.scores.columns - keys), [&] { attend_at_once(mixed); },
        [&] { attend_by_tiles(mixed); });
    mixed.store(sums_memory_);
    barrier(b_);
    TileEpilogue epilogue(b_, result_of(second_, item_), tilings_.mixed, corner_);
    epilogue.finish([&](const Dim& row, const Dim& column, int lanes) {
      return read_sums(b_, tilings_.mixed, sums_memory_, row, column, lanes);
    });
    return product(grid_);
  }

 private:
  /// One of a thread's vectors of scores. Beyond the last key, it is computed as the last one.
  struct Scores {
    Dim column;  ///< The first, within the tile.
    Dim key;     ///< Of each lane.
    Dim margin;  ///< Negative beyond the last key.
    Evaluator evaluator;
  };
  using Row = std::vector<Scores>;

  Values reductions() const { return b_.group().nodes_of(Role::Reduction); }

  void attend_at_once(Accumulators& mixed) {
    Row row = score(0, true);
    for (const Value reduction : reductions()) {
      b_.comment(fmt::format("Reduce each row of scores by {}.", op_of(reduction)));
      const loop::Value total = fold_row(reduction, sweep(row, reduction));
      for (Scores& scores : row) scores.evaluator.provide(reduction, total);
    }
    mix(row, mixed);
  }

  void attend_by_tiles(Accumulators& mixed) {
    const int tile = tilings_.scores.columns;
    std::vector<std::pair<Value, loop::Value>> totals;
    const auto for_tiles = [&](bool with_values, const std::function<void(Row&)>& body) {
      b_.loop(ceil_div(first_.n, tile), [&](const Dim& i) {
        Row row = score(i * tile, with_values);
        for (Scores& scores : row) {
          for (const auto& [reduction, total] : totals) scores.evaluator.provide(reduction, total);
        }
        body(row);
        barrier(b_);
      });
    };
    for (const Value reduction : reductions()) {
      b_.comment(fmt::format("Score the keys tile by tile, and reduce by {}.", op_of(reduction)));
      const Accumulator sum(b_, op_of(reduction), {reduction.dtype(), lanes_},
                            ceil_div(first_.n, tile), {.folded_lanes = 1});
      for_tiles(false, [&](Row& row) { sum.add(sweep(row, reduction)); });
      totals.emplace_back(reduction, fold_row(reduction, sum.total()));
    }
    for_tiles(true, [&](Row& row) { mix(row, mixed); });
  }

  /// Multiplies by a tile of keys, and gives this thread's part of its row.
  Row score(const Dim& first_key, bool with_values) {
    const Corner corner{corner_.row, first_key};
    scores_.start_constants(sums_memory_, corner);
    scores_.start_others(sums_memory_, corner);
    if (with_values) values_.stage(values_memory_, corner_.column, first_key);
    Row row = load_masks(first_key);
    scores_.multiply(sums_memory_, corner);
    for (Scores& scores : row) {
      scores.evaluator.provide(
          first_.anchor, read_sums(b_, tilings_.scores, sums_memory_, row_, scores.column, lanes_));
    }
    return row;
  }

  Row load_masks(const Dim& first_key) {
    const Dim vectors = first_.n / lanes_;
    Row row;
    for (int i = 0; i < tilings_.scores.columns / lanes_; i += row_threads_) {
      const Dim within = i + b_.thread(threads_) % row_threads_;
      const Dim vector = first_key / lanes_ + within;
      const Dim key = clamp_index(b_, vector, vectors) * lanes_ + b_.lane(lanes_);
      row.push_back({within * lanes_, key, vectors - 1 - vector, Evaluator(b_, {lanes_})});
      for (const Value x : side_operands(b_.group().body, first_.anchor)) value(row.back(), x);
    }
    return row;
  }

  loop::Value value(Scores& scores, Value x) {
    // The nodes between the matmuls may see the same rows in several shapes.
    const Dims row = unflatten(row_of_all_, part(x.shape(), 0, -1));
    return b_.broadcast(scores.evaluator.value(x, join(row, {scores.key})), lanes_);
  }

  /// `outside` stands for `x` beyond the last key.
  loop::Value value_or(Scores& scores, Value x, const loop::Value& outside) {
    if (proves_le(0, scores.margin)) return value(scores, x);
    return b_.apply(Op::Select, {b_.holds(scores.margin), value(scores, x), outside});
  }

  static Op op_of(Value reduction) { return reduction->definition->body->op; }
  loop::Value neutral(Value reduction) {
    return b_.constant(identity(op_of(reduction), reduction.dtype()), lanes_);
  }

  /// The reduction of the thread's own part of its row, lane by lane.
  loop::Value sweep(Row& row, Value reduction) {
    loop::Value total;
    for (Scores& scores : row) {
      const loop::Value x = value_or(scores, reduction->operands[0], neutral(reduction));
      total = total ? b_.apply(op_of(reduction), {total, x}) : x;
    }
    return total;
  }

  loop::Value fold_row(Value reduction, const loop::Value& part) {
    const Op op = op_of(reduction);
    return fold_threads(b_, op, b_.fold_lanes(op, part), row_threads_);
  }

  void mix(Row& row, Accumulators& mixed) {
    b_.comment("Turn the scores into weights, and multiply those by the values.");
    const Value weights = second_.input();
    const loop::Value zero = b_.constant(make_scalar(weights.dtype(), 0));
    for (Scores& scores : row)
      b_.store(weights_.at(weights_memory_, row_, scores.column), value_or(scores, weights, zero));
    commit_copies(b_);
    await_copies(b_, 0);
    barrier(b_);
    mixed.multiply({weights_, weights_memory_}, {values_, values_memory_});
  }

  KernelBuilder& b_;
  const Gpu& gpu_;
  GpuGemm first_;
  GpuGemm second_;
  Tilings tilings_;
  int threads_;
  int row_threads_;  ///< How many share a row of scores.
  int lanes_;

  Dims grid_;   ///< Heads, tiles of queries, and tiles of the values' columns.
  Dims place_;  ///< The block's, in the grid.
  Dims item_;   ///< The head, as the second matmul numbers it.
  Corner corner_;

  BlockGemm scores_;
  OperandTile weights_;
  OperandTile values_;
  loop::Value sums_memory_;  ///< For the first matmul's stages, and each matmul's sums.
  loop::Value weights_memory_;
  loop::Value values_memory_;
  Dim row_;         ///< The thread's, within the tile.
  Dim row_of_all_;  ///< The same, counted through all heads.
};

}  // namespace

Dim emit_matmul_chain(KernelBuilder& b, const Gpu& gpu) {
  return ChainKernel(b, gpu, b.group().nodes_of(Role::Anchor)).emit();
}

}  // namespace trivet::cuda
