// The attention primitive. Its rows are the queries of all the heads that share one head of keys,
// and a task is a block of those:
//
//   for each segment of the keys that any row of the block sees:
//     multiply by the keys      into scores, in scratch memory
//     sweep each row            the model's own arithmetic, the masks, and the softmax
//     multiply by the values    and merge that with the segments before
//   run the epilogue
//
// One block over a long cache would leave threads idle, as in decoding. Then a prelude has a task
// for each segment, in the order of the cache's pages, and the kernel proper only merges them.
//
// In the ragged form a block's rows may be of several sequences, so each segment is taken only by
// the rows that see it. Without pages, that form usually has a kernel of its own.
#include <numeric>

#include "backend/cpu/gemm/head_operand.h"
#include "backend/cpu/gemm/microkernels/f32.h"
#include "backend/cpu/gemm/online_softmax.h"
#include "backend/cpu/gemm/templates.h"
#include "backend/evaluator.h"
#include "backend/seen_keys.h"
#include "ir/expr/shape.h"

namespace trivet::cpu {
namespace {

static_assert(keys_per_page == keys_per_segment);
constexpr int64_t strips_per_segment = keys_per_segment / keys_per_strip;

/// Null if the group has no matmul, and reads its scores.
std::unique_ptr<HeadOperand> make_keys(KernelBuilder& b, const Cpu& target, const Values& anchors) {
  if (anchors.size() == 1) return nullptr;
  const Gemm gemm(anchors[0]);
  const Dim any_width = Dim::variable(max_dim);
  if (has_paged_keys(b, gemm)) {
    const HeadMatmul matmul{gemm, best_microkernel(target, f32_microkernel, any_width)};
    return std::make_unique<HeadOperand>(b, matmul, keys_per_strip);
  }
  const HeadMatmul best = plan_head_matmul(target, b.numerics(), anchors[0], false);
  // Unless all the keys are one segment, that may start at any strip.
  const bool is_whole = !SeenKeys::has_limits(anchors[1]) && proves_le(gemm.n, keys_per_segment);
  const Microkernel paged = best_microkernel(target, best.microkernel.type, any_width);
  return std::make_unique<HeadOperand>(b, is_whole ? best : HeadMatmul{best.gemm, paged},
                                       std::nullopt);
}

HeadOperand make_values(KernelBuilder& b, const Cpu& target, Value anchor, bool has_cache) {
  Numerics numerics = b.numerics();
  // A pair of keys could reach past a sequence's length.
  numerics.rounds_attention &= !has_cache && anchor->operands.size() == 2;
  const HeadMatmul best = plan_head_matmul(target, numerics, anchor, true);
  const std::optional<Microkernel> in_place = microkernel_for_values(b, target, best.gemm);
  if (!in_place || best.microkernel.type.kr > 1) return {b, best, std::nullopt};
  return {b, {best.gemm, *in_place}, best.gemm.n.value()};
}

class AttentionKernel {
 public:
  AttentionKernel(KernelBuilder& b, const Cpu& target, const Values& anchors)
      : b_(b),
        lanes_(target.lanes()),
        anchor_(anchors.back()),
        is_ragged_(anchor_->as<attr::Attention>().ragged),
        keys_(make_keys(b, target, anchors)),
        values_(make_values(b, target, anchor_, keys_ && keys_->is_in_place())),
        // Both matmuls cut the rows alike, so the lower of their microkernels decides.
        blocks_(cut_rows(lower_microkernel())) {
    if (keys_) queries_ = b.scratch(keys_->panels.microkernel.type.a, most_rows_ * keys_->gemm.k);
    if (!reads_a_cache() || segments_ == 1) return;
    is_split_ = min(max(2 - blocks_.count, 0), 1) * min(segments_ - 1, 1);
    const Dim parts = heads_ * segments_;
    parts_ = b.add_prelude({is_split_, parts, parts * partial_floats_ * sizeof(float)}, DType::F32);
    in_prelude_ = b.let(Prelude::flag(), 2);
  }

  Dim emit() {
    const Dim& count = blocks_.count;  // It is 1 in a prelude.
    const Dim units = parts_ ? heads_ * segments_ : heads_;
    const auto [first, end] = skip_unseen(b_.task_range(units * count), units * count);
    b_.loop(first / count, (end - 1) / count + 1, units, [&](const Dim& unit) {
      const Dim head = parts_ ? b_.let(unit % heads_, heads_) : unit;
      if (keys_) keys_->start(head);
      values_.start(head);
      seen_.emplace(b_, anchor_, part(values_.item, 0, -1));
      head_ = head;
      b_.loop(max(first - unit * count, 0), min(end - unit * count, count), count,
              [&](const Dim& block) { emit_task(block, b_.let(unit / heads_, segments_)); });
    });
    return heads_ * count;
  }

 private:
  const Microkernel& lower_microkernel() const {
    const Microkernel& second = values_.panels.microkernel;
    return keys_ && keys_->panels.microkernel.mr < second.mr ? keys_->panels.microkernel : second;
  }

  /// A Partial has room for no more than `queries_per_block`.
  RowBlocks cut_rows(const Microkernel& microkernel) const {
    const int64_t limit = queries_per_block / microkernel.mr * microkernel.mr;
    RowBlocks blocks = RowBlocks::even(values_.gemm.m[0], limit, microkernel);
    if (!is_ragged_) return blocks;
    // Any number of a block's rows may see a segment.
    blocks.tile_heights.resize(microkernel.mr);
    std::iota(blocks.tile_heights.rbegin(), blocks.tile_heights.rend(), 1);
    if (!run_.is_constant() || run_ == 0 || run_.value() > limit) return blocks;
    // A query whose heads lay in two blocks would have its sequence's cache read twice.
    const Dim& queries = anchor_.dim(-2);
    blocks.longest = limit;
    blocks.count = ceil_div(queries, limit / run_.value());
    blocks.bounds = [queries, count = blocks.count, run = run_](const Dim& block) {
      return std::pair(block * queries / count * run, (block + 1) * queries / count * run);
    };
    return blocks;
  }

  bool reads_a_cache() const { return keys_ && keys_->is_in_place() && values_.is_in_place(); }

  /// A cache has room for more keys than it holds, and a window sees few of those. If their tasks
  /// were simply empty, one thread would start with all the work. So the range of a prelude's tasks
  /// stands for that share of the segments that are seen.
  std::pair<Dim, Dim> skip_unseen(const std::pair<Dim, Dim>& range, const Dim& tasks) {
    const Dims sequences = part(values_.gemm.batch, 0, -1);
    if (!parts_ || product(sequences) != 1) return range;
    const SeenKeys seen(b_, anchor_, Dims(sequences.size(), 0));
    const Interval queries{0, max(min(anchor_.dim(-2), queries_per_block), 1)};
    const Interval keys = seen.narrow({queries, {0, all_keys_}}).keys;
    const auto [first, end] = segments_between(keys.begin, keys.end);
    const Dim count = b_.let(end - first, segments_ + 1);
    const auto moved = [&](const Dim& task) {
      const loop::Value own = b_.index(first * heads_ + task * count / segments_);
      return b_.bind(b_.apply(Op::Select, {b_.holds(in_prelude_ - 1), own, b_.index(task)}),
                     tasks + 1);
    };
    return {moved(range.first), moved(range.second)};
  }

  /// There is always one, so that a query which sees nothing has a result too.
  std::pair<Dim, Dim> segments_between(const Dim& first_key, const Dim& end_key) {
    if (segments_ == 1) return {0, 1};
    const Dim first = b_.let(within_keys(first_key) / keys_per_segment, segments_);
    return {first, max(ceil_div(end_key, keys_per_segment), first + 1)};
  }

  Dim within_keys(const Dim& key) const { return min(key, max(all_keys_ - 1, 0)); }

  /// The heads of one query are neighbouring rows, so that the rows of a block see like keys.
  Dim query_of(const Dim& row) { return b_.let((first_row_ + row) / run_, anchor_.dim(-2)); }
  Dim head_of(const Dim& row) { return b_.let((first_row_ + row) % run_, run_); }

  Dims position(const Dim& row) {
    return join(part(values_.item, 0, -1),
                {values_.item.back() * run_ + head_of(row), query_of(row)});
  }

  loop::Value scores_of(const Dim& row) { return b_.offset(scores_, row * scores_stride_); }

  /// Those in focus.
  void for_rows(const loop::Builder::LoopBody& body) {
    b_.loop(top_row_, top_row_ + rows_, blocks_.longest, body);
  }

  /// Turns to the rows of the block that see these segments, and to the keys that they see.
  void focus(const Dim& first_segment, const Dim& end_segment) {
    const auto [queries, keys] =
        seen_->narrow({{query_of(0), query_of(block_rows_ - 1) + 1},
                       {first_segment * keys_per_segment, end_segment * keys_per_segment}});
    first_strip_ = b_.let(within_keys(keys.begin) / keys_per_strip, strips_);
    end_key_ = SeenKeys::has_limits(anchor_) ? b_.let(keys.end, all_keys_ + 1) : all_keys_;
    const auto row_of = [&](const Dim& query) {
      return max(min(query * run_ - first_row_, block_rows_), 0);
    };
    top_row_ = is_ragged_ ? b_.let(row_of(queries.begin), blocks_.longest + 1) : 0;
    rows_ = is_ragged_ ? b_.let(max(row_of(queries.end) - top_row_, 0), blocks_.longest + 1)
                       : block_rows_;
  }

  void unless_merging(const loop::Builder::Body& body) {
    b_.when_holds(in_prelude_ - is_split_, body);
  }

  /// 1 unless a block's first segment is worked out in the place of the whole.
  Dim merges_first() const { return is_ragged_ ? 1 : is_split_; }

  /// Only a task of the prelude has its `own_segment`.
  void emit_task(const Dim& block, const Dim& own_segment) {
    std::tie(first_row_, block_rows_) = blocks_.span(b_, block);
    const Dim own_end = own_segment + 1 + (1 - in_prelude_) * segments_;
    focus(parts_ ? own_segment : 0, own_end);
    const auto [first, end] = segments_between(first_strip_ * keys_per_strip, end_key_);
    const Dim from = parts_ ? max(first, own_segment) : first;
    const Dim to = parts_ ? min(end, own_end) : end;
    b_.when_holds(parts_ ? to - from - 1 : 0, [&] { unless_merging([&] { pack_queries(); }); });
    b_.when_holds(merges_first() - in_prelude_ - 1, [&] { softmax_.clear(all_, block_rows_); });
    b_.loop(from, to, segments_, [&](const Dim& segment) {
      if (is_ragged_) focus(segment, segment + 1);
      b_.when_holds(rows_ - 1, [&] { emit_segment(segment, first); });
    });
    b_.when_holds(-in_prelude_, [&] {
      b_.loop(0, block_rows_, blocks_.longest, [&](const Dim& row) {
        store_attended(b_, anchor_, position(row), all_.mixed(row), b_.load(all_.sum(row), 1),
                       lanes_);
      });
    });
  }

  void emit_segment(const Dim& segment, const Dim& first) {
    const Partial partial = place_of(segment, first);
    unless_merging([&] { attend(segment, partial); });
    b_.when_holds(min(max(segment - first, merges_first()) - 1, -in_prelude_),
                  [&] { softmax_.merge(all_, partial, top_row_, rows_); });
  }

  Partial place_of(const Dim& segment, const Dim& first) {
    if (!merges_) return all_;
    loop::Value start =
        is_ragged_ ? next_ : b_.apply(Op::Select, {b_.holds(first - segment), all_.start(), next_});
    if (parts_) {
      const loop::Value own = b_.offset(parts_, (head_ * segments_ + segment) * partial_floats_);
      start = b_.apply(Op::Select, {b_.holds(is_split_ - 1), own, start});
    }
    return {b_, start, all_.width()};
  }

  /// The number of a row among those of the first matmul, which has the heads outermost.
  Dim matmul_row(const Dim& row) {
    return b_.let(head_of(row) * anchor_.dim(-2) + query_of(row), blocks_.rows);
  }

  void pack_queries() {
    if (!keys_) return;
    const Gemm& gemm = keys_->gemm;
    for_rows([&](const Dim& row) {
      const Dims at = gemm.position(keys_->item, matmul_row(row));
      b_.for_vectors(0, gemm.k, gemm.k, lanes_, [&](const Dim& k, const Lanes& lanes) {
        const loop::Value x = Evaluator(b_, lanes).value(gemm.input(), join(at, {k}));
        b_.write({queries_, row * gemm.k + k}, b_.convert(x, queries_.type.element), lanes);
      });
    });
  }

  void attend(const Dim& segment, const Partial& partial) {
    first_key_ = b_.let(max(first_strip_, segment * strips_per_segment), strips_) * keys_per_strip;
    key_count_ = min(end_key_, (segment + 1) * keys_per_segment) - first_key_;
    key_count_ = segments_ == 1 && end_key_ == all_keys_
                     ? end_key_
                     : b_.let(max(key_count_, 0), most_keys_ + 1);
    first_slot_ = first_key_ + seen_->slot_of(segment) - segment * keys_per_segment;
    if (reads_a_cache()) next_keys_ = keys_after(segment);
    if (keys_) multiply_by_keys();
    for_rows([&](const Dim& row) {
      const Dims at = position(row);
      const Interval seen = seen_->of(at.back());
      const auto scores = [&](const Dim& first, const Lanes& lanes) {
        return seen_->hide(score(row, at, first, lanes), seen, first_key_ + first);
      };
      softmax_.find_top(scores, key_count_, scores_of(row), partial.top(row));
    });
    for_rows([&](const Dim& row) {
      softmax_.weigh(key_count_, scores_of(row), values_.panels.microkernel.type.a,
                     partial.top(row), partial.sum(row));
      if (!keys_ || keys_->is_in_place()) return;
      prefetch_query(b_, keys_->gemm, keys_->next_item, matmul_row(row));
      prefetch_value(b_, values_.gemm, values_.next_item, matmul_row(row));
    });
    multiply_by_values(partial);
  }

  loop::Value score(const Dim& row, const Dims& at, const Dim& first, const Lanes& lanes) {
    Evaluator evaluator(b_, lanes);
    if (keys_)
      evaluator.provide(keys_->gemm.anchor, b_.load(b_.offset(scores_of(row), first), lanes.count));
    const Dim slots = first_slot_ + first + b_.lane(lanes.count);
    return b_.broadcast(evaluator.value(anchor_->operands[0], join(at, {slots})), lanes.count);
  }

  /// While decoding, each matmul streams in what the next one reads, so the memory is never idle.
  /// Other tiles find the page in the cache, and only name the lines that they read `now`.
  Lookahead lookahead(const Dim& row, const BOperand& now, const std::function<loop::Value()>& next,
                      int64_t width) {
    if (!reads_a_cache()) return {};
    const loop::Value& own = now.pointers[0];
    const loop::Value later = b_.bitcast(next(), own.type.element);
    const Dim is_decoding = max(1 - blocks_.count, block_rows_ - rows_ - 1);
    const loop::Value leads = b_.holds(min(is_decoding, top_row_ - row));
    return streaming(b_.apply(Op::Select, {leads, later, own}), width);
  }

  /// The keys that are read next. A prelude goes through the heads of one segment after another,
  /// and the kernel proper through the segments of one head after another.
  loop::Value keys_after(const Dim& segment) {
    const Dim is_last_head = max(head_ + 2 - heads_, 0);
    const Dim is_last_segment = max(segment + 2 - segments_, 0);
    const Dim head = head_ + max(in_prelude_, is_last_segment);
    const Dim next = segment + max(1 - in_prelude_, is_last_head);
    const auto wrapped = [&](const Dim& i, const Dim& count) {
      return b_.let(i * min(count - i, 1), count);
    };
    return keys_->address_in(keys_->gemm.item(b_, wrapped(head, heads_)), 0,
                             seen_->slot_of(wrapped(next, segments_)));
  }

  /// Each panel of the values has its share of those.
  loop::Value next_keys(const Dim& column) {
    return b_.offset(next_keys_, column * keys_per_segment);
  }

  /// Calls `multiply` with the first row of each tile, and its rows of A.
  void for_tiles(const std::function<loop::Value(const Dim&)>& row_of,
                 const std::function<void(const Dim&, const AOperand&)>& multiply) {
    blocks_.for_tiles(b_, rows_, [&](const RowTile& tile) {
      blocks_.at_height(b_, tile, [&](int height) {
        const Dim first = top_row_ + tile.start;
        AOperand a;
        for (int r = 0; r < height; ++r) a.rows.push_back(row_of(first + r));
        multiply(first, a);
      });
    });
  }

  void multiply_by_keys() {
    const Microkernel& microkernel = keys_->panels.microkernel;
    const int64_t width = microkernel.nr();
    const Dim& depth = keys_->gemm.k;
    b_.loop(0, ceil_div(key_count_, width), ceil_div(most_keys_, width), [&](const Dim& panel) {
      const Dim key = first_slot_ + panel * width;
      for_blocks(b_, depth, [&](const Dim& block, const Dim& steps) {
        const Dim k = block * steps_per_block;
        for_tiles([&](const Dim& row) { return b_.offset(queries_, row * depth + k); },
                  [&](const Dim& row, const AOperand& a) {
                    Accumulators sums(b_, microkernel, static_cast<int>(a.rows.size()));
                    const BOperand own = keys_->at(k, key);
                    sums.multiply(
                        a, own, steps,
                        lookahead(row, own, [&] { return values_.address(key, 0); }, width));
                    sums.store(b_.offset(scores_of(row), panel * width), scores_stride_, block);
                  });
      });
    });
  }

  void multiply_by_values(const Partial& partial) {
    const Microkernel& microkernel = values_.panels.microkernel;
    const int kr = microkernel.type.kr;  // The weight after the last is 0.
    const Dim steps = b_.let(ceil_div(key_count_, kr), keys_per_segment + 1);
    b_.loop(values_.panels.count, [&](const Dim& panel) {
      const Dim column = panel * microkernel.nr();
      for_tiles([&](const Dim& row) { return b_.bitcast(scores_of(row), microkernel.type.a); },
                [&](const Dim& row, const AOperand& a) {
                  Accumulators sums(b_, microkernel, static_cast<int>(a.rows.size()));
                  const BOperand own = values_.at(first_slot_, column);
                  sums.multiply(
                      a, own, steps * kr,
                      lookahead(row, own, [&] { return next_keys(column); }, microkernel.nr()));
                  sums.store(b_.offset(partial.mixed(row), column), partial.width());
                });
    });
  }

  KernelBuilder& b_;
  int lanes_;
  Value anchor_;
  bool is_ragged_;
  std::unique_ptr<HeadOperand> keys_;
  HeadOperand values_;
  Dim run_ = heads_per_group(anchor_.dim(-3), values_.gemm.batch.back());
  RowBlocks blocks_;

  Dim heads_ = product(values_.gemm.batch);  ///< Of keys and values, in all sequences.
  Dim all_keys_ = SeenKeys::count(anchor_);
  Dim strips_ = max(ceil_div(all_keys_, keys_per_strip), 1);
  Dim segments_ = max(ceil_div(all_keys_, keys_per_segment), 1);
  bool merges_ = is_ragged_ || segments_ != 1;
  Dim most_rows_ = min(blocks_.longest, blocks_.rows);
  Dim most_keys_ = segments_ == 1 ? all_keys_ : keys_per_segment;
  int64_t keys_per_panel_ = keys_ ? keys_->panels.width : lanes_;
  /// One more cache line keeps rows of a power of two apart in the cache.
  Dim scores_stride_ =
      ceil_div(most_keys_, keys_per_panel_) * keys_per_panel_ + per_line(DType::F32);
  Dim padded_width_ = values_.panels.count * values_.panels.width;
  Dim partial_floats_ = Partial::floats(most_rows_, padded_width_);

  OnlineSoftmax softmax_{b_, lanes_, most_keys_};
  loop::Value queries_;
  loop::Value scores_ = b_.scratch(DType::F32, most_rows_* scores_stride_);
  Partial all_{b_, b_.scratch(DType::F32, partial_floats_), padded_width_};
  loop::Value next_ = b_.scratch(DType::F32, merges_ ? partial_floats_ : 0);
  // Of a kernel with a prelude. The two dims are 0 or 1.
  loop::Value parts_;
  Dim is_split_;
  Dim in_prelude_;

  // The work at hand.
  Dim head_;
  std::optional<SeenKeys> seen_;
  Dim first_row_;
  Dim block_rows_;
  Dim top_row_;  ///< Of those in focus, within the block.
  Dim rows_;
  Dim first_strip_;  ///< Of the keys that any of those sees.
  Dim end_key_;
  Dim first_key_;   ///< Of those in the segment.
  Dim first_slot_;  ///< Where that lies.
  Dim key_count_;
  loop::Value next_keys_;
};

}  // namespace

Dim emit_attention(KernelBuilder& b, const Cpu& target) {
  const Values anchors = b.group().nodes_of(Role::Anchor);
  if (is_packed_attention(b, target, anchors)) return emit_packed_attention(b, target, anchors);
  return AttentionKernel(b, target, anchors).emit();
}

}  // namespace trivet::cpu
