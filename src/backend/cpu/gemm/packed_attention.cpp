// Attention within sequences that are packed end to end. They are often short, so the lanes of a
// vector are queries and not keys. A softmax then needs no work across lanes, and the keys need no
// transposing and no rounding up to whole vectors:
//
//   for each run of queries that have the same range of keys:
//     copy those keys and their values to scratch memory
//     for each tile of one or two vectors of queries:
//       transpose the queries
//       for each segment of the keys that the tile sees:
//         multiply the keys by the queries     into a row of scores for each key
//         sweep down the rows                  the model's own arithmetic, and the softmax
//         multiply by the values               and merge that with the segments before
//       run the epilogue
//
// Segments count from the start of the range, each sum goes through the keys in order, and a key
// that is not seen adds an exact 0. So a query has the same bits wherever its sequence lies.
#include <bit>
#include <limits>

#include "backend/cpu/gemm/b_loader.h"
#include "backend/cpu/gemm/head_matmul.h"
#include "backend/cpu/gemm/online_softmax.h"
#include "backend/cpu/gemm/templates.h"
#include "backend/evaluator.h"
#include "backend/math.h"
#include "backend/seen_keys.h"
#include "ir/expr/shape.h"

namespace trivet::cpu {
namespace {

constexpr int tile_vectors = 2;
constexpr int64_t queries_per_task = 128;
/// The scores of a tile then take a third of the first-level cache.
constexpr int64_t segment_keys = 128;
/// A taller tile would waste more on the rows past the last.
constexpr int most_rows = 8;

/// The widest microkernel that covers `width` exactly, once that is whole vectors.
Microkernel mixing_microkernel(const Cpu& target, const MicrokernelType& type, int64_t width) {
  int vectors = target.vectors.registers / 8;
  while (ceil_div(width, target.lanes()) % vectors != 0) --vectors;
  return {target, type, vectors};
}

class PackedAttention {
 public:
  PackedAttention(KernelBuilder& b, const Cpu& target, const Values& anchors)
      : b_(b),
        target_(target),
        lanes_(target.lanes()),
        anchor_(anchors[1]),
        first_(plan_head_matmul(target, b.numerics(), anchors[0], false)),
        second_(plan_head_matmul(target, b.numerics(), anchor_, true)) {}

  Dim emit() {
    const Dim heads = product(second_.gemm.batch) * run_;
    const Dim blocks = ceil_div(all_queries_, queries_per_task);
    const auto [first, end] = b_.task_range(heads * blocks);
    b_.loop(first / blocks, (end - 1) / blocks + 1, heads, [&](const Dim& head) {
      keys_item_ = first_.gemm.item(b_, head / run_);
      item_ = second_.gemm.item(b_, head / run_);
      head_ = b_.let(head % run_, run_);
      const auto query_of = [&](const Dim& task) {
        const Dim query = max(task - head * blocks, 0) * queries_per_task;
        return b_.let(min(query, all_queries_), all_queries_ + 1);
      };
      for_runs({query_of(first), query_of(end)});
    });
    return heads * blocks;
  }

 private:
  void for_runs(const Interval& queries) {
    const loop::Value start = b_.variable(b_.index(queries.begin));
    b_.loop(queries.begin, queries.end, all_queries_, [&](const Dim& query) {
      const Interval own = seen_.range_of(query);
      const Interval next = seen_.range_of(b_.let(min(query + 1, queries.end - 1), all_queries_));
      const auto differ = [&](const Dim& x, const Dim& y) { return max(x - y, y - x); };
      const Dim change = differ(own.begin, next.begin) + differ(own.end, next.end);
      b_.when_holds(max(change - 1, query + 1 - queries.end), [&] {
        range_ = {own.begin, max(own.end, own.begin)};
        attend({b_.bind(b_.get(start), all_queries_), query + 1});
        b_.set(start, b_.index(query + 1));
      });
    });
  }

  /// The pairs of keys that these queries see, counted from the start of their range.
  Interval pairs_seen(const Interval& queries) {
    const Dim begin = seen_.near(queries.begin, range_).begin - range_.begin;
    const Dim end = seen_.near(queries.end - 1, range_).end - range_.begin;
    return {b_.let(begin / 2, all_pairs_ + 1), b_.let(ceil_div(end, 2), all_pairs_ + 1)};
  }

  /// The one after the last is the last again.
  Dim key_at(const Dim& place) {
    return b_.let(min(range_.begin + place, range_.end - 1), all_keys_);
  }

  void attend(const Interval& queries) {
    const Interval pairs = pairs_seen(queries);
    b_.loop(pairs.begin, pairs.end, all_pairs_, [&](const Dim& pair) { copy_pair(pair); });
    const Dim tiles = ceil_div(queries.end - queries.begin, tile_);
    b_.loop(0, tiles, ceil_div(all_queries_, tile_), [&](const Dim& tile) {
      first_query_ = b_.let(queries.begin + tile * tile_, all_queries_);
      count_ = b_.let(min(queries.end - first_query_, tile_) - 1, tile_) + 1;
      attend_tile();
    });
  }

  void copy_pair(const Dim& pair) {
    const std::array keys{key_at(2 * pair), key_at(2 * pair + 1)};
    b_.for_vectors(0, depth_, depth_, lanes_, [&](const Dim& k, const Lanes& lanes) {
      for (int i = 0; i < 2; ++i) {
        const loop::Value x = Evaluator(b_, lanes).value(
            first_.gemm.weights(), first_.gemm.weight_index(keys_item_, k, keys[i]));
        b_.write({keys_, (2 * pair + i) * depth_ + k}, b_.convert(x, keys_.type.element), lanes);
      }
    });
    b_.for_vectors(0, width_, width_, lanes_, [&](const Dim& column, const Lanes& lanes) {
      const auto value = [&](const Dim& key) {
        const loop::Value x = Evaluator(b_, lanes).value(
            second_.gemm.weights(), second_.gemm.weight_index(item_, key, column));
        return b_.convert(x, DType::F32);
      };
      write_pair({values_, 2 * pair * padded_width_ + column}, padded_width_, value(keys[0]),
                 value(keys[1]), lanes);
    });
  }

  /// Writes two steps of K for the second matmul: as rows that lie `stride` apart, or side by side
  /// as bfloat16.
  void write_pair(const Location& at, int64_t stride, const loop::Value& x, const loop::Value& y,
                  const Lanes& lanes) {
    if (mixing_.type.kr == 1) {
      b_.write(at, x, lanes);
      return b_.write({at.buffer, at.address + stride}, y, lanes);
    }
    const auto word = [](uint32_t bits) { return make_integer(DType::U32, bits); };
    const auto rounded = [&](const loop::Value& z) {
      return b_.apply(Op::Add, {b_.bitcast(z, DType::U32), b_.constant(word(0x8000))});
    };
    const loop::Value low = b_.apply(Op::ShiftRight, {rounded(x), b_.constant(word(16))});
    const loop::Value high = b_.apply(Op::And, {rounded(y), b_.constant(word(0xffff0000))});
    b_.write(at, b_.bitcast(b_.apply(Op::Or, {low, high}), DType::F32), lanes);
  }

  void attend_tile() {
    transpose_queries();
    b_.store(tops_, number(std::numeric_limits<float>::lowest(), tile_));
    b_.store(sums_, number(0, tile_));
    const Interval pairs = pairs_seen({first_query_, first_query_ + count_});
    constexpr int64_t length = segment_keys / 2;
    const Dim first = pairs.begin / length;
    // There is always one, so that a query which sees nothing has a result too.
    const Dim end = max(ceil_div(pairs.end, length), first + 1);
    b_.loop(first, end, all_pairs_ / length + 1, [&](const Dim& segment) {
      first_pair_ = b_.let(max(pairs.begin, segment * length), all_pairs_ + 1);
      pairs_ = b_.let(max(min(pairs.end, (segment + 1) * length) - first_pair_, 0), length + 1);
      b_.when_holds(count_ - lanes_ - 1, [&] { weigh(tile_vectors); }, [&] { weigh(1); });
      mix(segment - first);
    });
    b_.loop(0, count_, tile_, [&](const Dim& row) { emit_epilogue(row); });
  }

  void transpose_queries() {
    const Gemm& gemm = first_.gemm;
    const Dim vectors = ceil_div(count_, lanes_);
    b_.loop(0, vectors * lanes_, tile_, [&](const Dim& row) {
      const Dim query = b_.let(first_query_ + min(row, count_ - 1), all_queries_);
      const Dims at = gemm.position(keys_item_, head_ * all_queries_ + query);
      b_.for_vectors(0, depth_, depth_, lanes_, [&](const Dim& k, const Lanes& lanes) {
        const loop::Value x = Evaluator(b_, lanes).value(gemm.input(), join(at, {k}));
        b_.write({rows_, row * words_ * scoring_.kr + k}, b_.convert(x, scoring_.b), lanes);
      });
    });
    const loop::Value from = b_.bitcast(rows_, DType::F32);
    b_.loop(0, vectors, tile_vectors, [&](const Dim& vector) {
      b_.loop_by(lanes_, words_, [&](const Dim& word) {
        std::vector<loop::Value> square;
        for (int i = 0; i < lanes_; ++i)
          square.push_back(b_.load(b_.offset(from, (vector * lanes_ + i) * words_ + word), lanes_));
        square = b_.transpose(std::move(square));
        for (int i = 0; i < lanes_; ++i)
          b_.store(b_.offset(queries_, (word + i) * tile_ + vector * lanes_), square[i]);
      });
    });
  }

  /// Leaves the weights of a segment in `scores_`, and in `keeps_` what is left of the earlier
  /// ones.
  void weigh(int vectors) {
    multiply_by_queries(vectors);
    const int count = vectors * lanes_;
    const loop::Value earlier = b_.load(tops_, count);
    const loop::Value top = find_top(earlier);
    const loop::Value keep = apply_math(b_, Op::Exp, {b_.apply(Op::Sub, {earlier, top})});
    const loop::Value sum = b_.variable(number(0, count));
    b_.loop(0, pairs_, segment_keys / 2, [&](const Dim& pair) {
      const auto below_top = [&](const Dim& row) {
        return b_.apply(Op::Sub, {b_.load(b_.offset(scores_, row * tile_), count), top});
      };
      const loop::Value both =
          apply_math(b_, Op::Exp, {b_.join_lanes(below_top(2 * pair), below_top(2 * pair + 1))});
      const loop::Value x = b_.extract(both, 0, count);
      const loop::Value y = b_.extract(both, count, count);
      b_.set(sum, b_.apply(Op::Add, {b_.apply(Op::Add, {b_.get(sum), x}), y}));
      write_pair({scores_, 2 * pair * tile_ + b_.lane(count)}, tile_, x, y, {count});
    });
    b_.store(tops_, top);
    b_.store(keeps_, keep);
    b_.store(sums_, b_.mul_add(b_.load(sums_, count), keep, b_.get(sum)));
  }

  void multiply_by_queries(int vectors) {
    const Microkernel microkernel(target_, scoring_, vectors);
    const int rows =
        static_cast<int>(std::bit_floor<unsigned>(std::min(microkernel.mr, most_rows)));
    const BOperand queries = read_panel(b_, microkernel, b_.bitcast(queries_, scoring_.b), tile_);
    b_.loop(0, ceil_div(2 * pairs_, rows), segment_keys / rows, [&](const Dim& tile) {
      AOperand keys;
      for (int r = 0; r < rows; ++r)
        keys.rows.push_back(b_.offset(keys_, (2 * first_pair_ + tile * rows + r) * depth_));
      Accumulators sums(b_, microkernel, rows);
      sums.multiply(keys, queries, depth_);
      sums.store(b_.offset(scores_, tile * rows * tile_), tile_);
    });
  }

  /// Turns the products into scores, and gives the greatest of those and `earlier`. A NaN is
  /// dropped here, and comes back as the weight.
  loop::Value find_top(const loop::Value& earlier) {
    const int count = earlier.type.lanes;
    const loop::Value top = b_.variable(earlier);
    const Dim first_key = range_.begin + 2 * first_pair_;
    const Dim keys =
        b_.let(min(2 * pairs_, range_.end - first_key) * min(pairs_, 1), segment_keys + 1);
    const auto sweep = [&](const Lanes& lanes) {
      b_.loop(0, keys, segment_keys, [&](const Dim& row) {
        const loop::Value at = b_.offset(scores_, row * tile_);
        const loop::Value x = score(b_.load(at, count), b_.let(first_key + row, all_keys_), lanes);
        b_.store(at, x);
        b_.set(top, b_.apply(Op::Select, {b_.apply(Op::Less, {b_.get(top), x}), x, b_.get(top)}));
      });
    };
    // Masked loads are slow, so spare lanes take the next sequence's queries where there are any.
    const Dim left = all_queries_ - first_query_;
    b_.when_holds(
        left - count, [&] { sweep({count}); },
        [&] { sweep({count, b_.holds(left - 1 - b_.lane(count))}); });
    b_.store(b_.offset(scores_, keys * tile_), never(count));  // The partner of an odd key.
    return b_.get(top);
  }

  loop::Value score(const loop::Value& products, const Dim& key, const Lanes& lanes) {
    const int count = lanes.count;
    Evaluator evaluator(b_, lanes);
    evaluator.provide(first_.gemm.anchor, products);
    const Dims index = join(position(b_.lane(count)), {key});
    loop::Value x = b_.broadcast(evaluator.value(anchor_->operands[0], index), count);
    if (form_.before)
      x = b_.apply(Op::Select, {is_up_to(key + *form_.before, count), x, never(count)});
    if (form_.after)
      x = b_.apply(Op::Select, {is_up_to(key - *form_.after - 1, count), never(count), x});
    return x;
  }

  loop::Value never(int lanes) { return b_.constant(identity(Op::Max, DType::F32), lanes); }

  /// Which lanes have the queries up to this one.
  loop::Value is_up_to(const Dim& query, int count) {
    const auto narrow = [&](const Dim& d) { return b_.convert(b_.index(d), DType::I32); };
    const Dim last = max(min(query - first_query_, count), -1);
    return b_.apply(Op::LessEqual, {narrow(b_.lane(count)), narrow(last)});
  }

  /// `earlier` counts the segments before this one.
  void mix(const Dim& earlier) {
    const int rows =
        static_cast<int>(std::bit_floor<unsigned>(std::min({mixing_.mr, most_rows, lanes_})));
    b_.loop_by(mixing_.nr(), padded_width_, [&](const Dim& column) {
      b_.loop(0, ceil_div(count_, rows), tile_ / rows, [&](const Dim& tile) {
        const std::vector<loop::Value> sums = multiply_by_values(tile * rows, rows, column);
        const auto store_all = [&](bool merges) {
          for (int i = 0; i < std::ssize(sums); ++i) {
            const Dim row = tile * rows + i / mixing_.vectors;
            const loop::Value at =
                b_.offset(mixed_, row * padded_width_ + column + i % mixing_.vectors * lanes_);
            const loop::Value sum = b_.get(sums[i]);
            b_.store(at, merges ? b_.mul_add(b_.load(at, lanes_),
                                             b_.load(b_.offset(keeps_, row), 1), sum)
                                : sum);
          }
        };
        b_.when_holds(earlier - 1, [&] { store_all(true); }, [&] { store_all(false); });
      });
    });
  }

  /// The rows of A are columns of `scores_`, which `Accumulators` cannot walk. Gives variables.
  std::vector<loop::Value> multiply_by_values(const Dim& first_row, int rows, const Dim& column) {
    const MicrokernelType& type = mixing_.type;
    b_.settle({});
    std::vector<loop::Value> sums;
    for (int i = 0; i < rows * mixing_.vectors; ++i) sums.push_back(b_.variable(number(0, lanes_)));
    const loop::Value values = b_.offset(values_, 2 * first_pair_ * padded_width_ + column);
    b_.loop(0, pairs_ * (2 / type.kr), segment_keys, [&](const Dim& step) {
      const Dim key = step * type.kr;
      std::vector<loop::Value> weights;
      for (int r = 0; r < rows; ++r)
        weights.push_back(b_.bitcast(b_.offset(scores_, key * tile_ + first_row + r), type.a));
      std::vector<loop::Value> columns;
      for (int v = 0; v < mixing_.vectors; ++v) {
        const loop::Value at = b_.offset(values, key * padded_width_ + v * lanes_);
        columns.push_back(b_.load(b_.bitcast(at, type.b), lanes_ * type.kr));
      }
      type.step(b_, {type, weights, 0, columns, sums, lanes_});
    });
    return sums;
  }

  /// The index of a row of the tile, among those of the scores and of the result.
  Dims position(const Dim& row) const {
    return join(part(item_, 0, -1), {item_.back() * run_ + head_, first_query_ + row});
  }

  void emit_epilogue(const Dim& row) {
    const Dims at = join(part(position(0), 0, -1), {b_.let(first_query_ + row, all_queries_)});
    store_attended(b_, anchor_, at, b_.offset(mixed_, row * padded_width_),
                   b_.load(b_.offset(sums_, row), 1), lanes_);
  }

  loop::Value number(double value, int64_t lanes) {
    return b_.constant(make_scalar(DType::F32, value), static_cast<int>(lanes));
  }

  KernelBuilder& b_;
  const Cpu& target_;
  int lanes_;
  Value anchor_;
  HeadMatmul first_;
  HeadMatmul second_;
  attr::Attention form_ = anchor_->as<attr::Attention>();
  SeenKeys seen_{b_, anchor_, {}};
  Dim run_ = heads_per_group(anchor_.dim(-3), second_.gemm.batch.back());
  Dim all_queries_ = anchor_.dim(-2);
  Dim all_keys_ = SeenKeys::count(anchor_);
  Dim all_pairs_ = ceil_div(all_keys_, 2);
  int64_t depth_ = first_.gemm.k.value();
  int64_t width_ = second_.gemm.n.value();
  const MicrokernelType& scoring_ = first_.microkernel.type;
  Microkernel mixing_ = mixing_microkernel(target_, second_.microkernel.type, width_);
  int64_t tile_ = int64_t{tile_vectors} * lanes_;
  int64_t padded_width_ = ceil_div(width_, lanes_) * lanes_;
  /// Of 32 bits, in a row of queries. They are whole vectors.
  int64_t words_ = ceil_div(depth_ / scoring_.kr, lanes_) * lanes_;

  loop::Value keys_ = b_.scratch(scoring_.a, (2 * all_pairs_ + most_rows) * depth_);
  loop::Value values_ = b_.scratch(DType::F32, 2 * all_pairs_ * padded_width_);
  loop::Value rows_ = b_.scratch(scoring_.b, tile_ * words_ * scoring_.kr);
  loop::Value queries_ = b_.scratch(DType::F32, words_* tile_);
  loop::Value scores_ = b_.scratch(DType::F32, (segment_keys + 1) * tile_);
  loop::Value mixed_ = b_.scratch(DType::F32, tile_* padded_width_);
  loop::Value tops_ = b_.scratch(DType::F32, tile_);
  loop::Value sums_ = b_.scratch(DType::F32, tile_);
  loop::Value keeps_ = b_.scratch(DType::F32, tile_);

  // The work at hand.
  Dims item_;  ///< Of the values. The two matmuls may number the heads in different shapes.
  Dims keys_item_;
  Dim head_;  ///< Among those that share them.
  Interval range_;
  Dim first_query_;  ///< Of the tile.
  Dim count_;
  Dim first_pair_;  ///< Of the keys in the segment.
  Dim pairs_;
};

}  // namespace

bool is_packed_attention(const KernelBuilder& b, const Cpu& target, const Values& anchors) {
  const Value attention = anchors.back();
  if (anchors.size() != 2 || !attention->as<attr::Attention>().ragged ||
      SeenKeys::is_paged(attention))
    return false;
  const HeadMatmul first = plan_head_matmul(target, b.numerics(), anchors[0], false);
  const auto is_known = [](const Dim& d) { return d.is_constant() && d != 0; };
  return is_known(first.gemm.k) && is_known(attention.dim(-1)) &&
         is_float(first.microkernel.type.accumulator);
}

Dim emit_packed_attention(KernelBuilder& b, const Cpu& target, const Values& anchors) {
  return PackedAttention(b, target, anchors).emit();
}

}  // namespace trivet::cpu
