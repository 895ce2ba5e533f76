// Two products with reductions along the rows between them: scores, mask, softmax and values. A
// task is one block of one head's queries:
//
//   for each head:                its keys and values are packed
//     for each block of queries:
//       multiply by the keys      into whole rows of scores, in scratch memory
//       sweep each row            whatever the graph does there, ending in the row of weights
//       multiply by the values    and run the epilogue
//
// A block's scores fit in the cache for any likely length, so rescaling them online would gain
// nothing, and the graph's own arithmetic is kept.
#include "backend/cpu/blocking.h"
#include "backend/cpu/panels.h"
#include "backend/cpu/register_tile.h"
#include "backend/cpu/row_sweeps.h"
#include "backend/cpu/skeletons.h"

namespace trivet::cpu {
namespace {

/// One of the two products, with all of one head's second operand packed in scratch memory.
class HeadProduct {
 public:
  HeadProduct(KernelBuilder& b, const Target& target, Value anchor, int64_t most_rows)
      : problem(anchor),
        b_(b),
        lanes_(target.lanes),
        tile_(choose_tile(target, problem)),
        blocks_(product(problem.rows), most_rows, tile_),
        panels_(b, problem, tile_.vectors, lanes_),
        // One more cache line keeps rows of a power of two apart in the cache.
        stride_(panels_.count * panels_.width + floats_per_line),
        packed_(b.scratch(DType::F32, panels_.count * problem.depth * panels_.width)),
        sums_(b.scratch(DType::F32, min(blocks_.longest, blocks_.rows) * stride_)) {}

  const RowBlocks& blocks() const { return blocks_; }

  /// Where a row of the block has a column of its result.
  Location sum(const Dim& row, const Dim& column) const { return {sums_, row * stride_ + column}; }

  void pack(const Dim& head) {
    item.clear();
    for (const Dim& i : unflatten(head, problem.batch))
      item.push_back(b_.let(i, problem.batch[item.size()]));
    b_.loop(panels_.count, [&](const Dim& panel) {
      panels_.stage(item, panel, {0, problem.depth, problem.depth}, packed(panel));
    });
  }

  /// `row` gives the start of each of the block's `count` rows.
  void multiply(const Dim& count, const std::function<loop::Value(const Dim&)>& row) {
    b_.loop(panels_.count, [&](const Dim& panel) {
      blocks_.for_tiles(b_, count, [&](const RowTile& tile) {
        blocks_.at_height(b_, tile, [&](int height) {
          std::vector<loop::Value> rows;
          for (int r = 0; r < height; ++r) rows.push_back(row(tile.start + r));
          TileSums sums(b_, height, tile_.vectors, lanes_);
          sums.multiply(rows, packed(panel), problem.depth, {});
          sums.store(b_.offset(sums_, sum(tile.start, panel * panels_.width).address), stride_);
        });
      });
    });
  }

  Contraction problem;
  Dims item;  ///< The head that is packed.

 private:
  loop::Value packed(const Dim& panel) {
    return b_.offset(packed_, panel * problem.depth * panels_.width);
  }

  KernelBuilder& b_;
  int lanes_;
  RegisterTile tile_;
  RowBlocks blocks_;
  Panels panels_;
  Dim stride_;
  loop::Value packed_;
  loop::Value sums_;
};

class AttentionKernel {
 public:
  AttentionKernel(KernelBuilder& b, const Target& target, const Values& anchors)
      : b_(b),
        lanes_(target.lanes),
        scores_(b, target, anchors[0], queries_per_block),
        mixed_(b, target, anchors[1], queries_per_block),
        blocks_(scores_.blocks()),
        queries_(make_row_source(b, scores_.problem, min(blocks_.longest, blocks_.rows), lanes_)),
        sweeps_(b, lanes_, mixed_.problem.input(),
                [this](Evaluator& evaluator, const Dims& index, const Lanes& lanes) {
                  const loop::Value score = b_.read(scores_.sum(row_, index.back()), lanes);
                  evaluator.provide(scores_.problem.anchor, score);
                }) {}

  Dim emit() {
    const Dim heads = product(scores_.problem.batch);
    const auto [first, end] = b_.task_range(heads * blocks_.count);
    b_.loop(first / blocks_.count, (end - 1) / blocks_.count + 1, heads, [&](const Dim& head) {
      scores_.pack(head);
      mixed_.pack(head);
      b_.loop(max(first - head * blocks_.count, 0), min(end - head * blocks_.count, blocks_.count),
              blocks_.count, [&](const Dim& block) { emit_block(block); });
    });
    return heads * blocks_.count;
  }

 private:
  void emit_block(const Dim& block) {
    const auto [first, count] = blocks_.span(b_, block);
    const auto query = [&](const Dim& row) { return b_.let(first + row, blocks_.rows); };
    queries_->stage(scores_.item, first, count);
    scores_.multiply(count, [&](const Dim& row) { return queries_->row(query(row)); });
    b_.loop(0, count, blocks_.longest, [&](const Dim& row) { weigh(row, query(row)); });
    mixed_.multiply(count, [&](const Dim& row) {
      const Location start = scores_.sum(row, 0);
      return b_.offset(start.buffer, start.address);
    });
    b_.loop(0, count, blocks_.longest, [&](const Dim& row) { emit_epilogue(row, query(row)); });
  }

  /// Replaces a row of scores by its weights.
  void weigh(const Dim& row, const Dim& query) {
    row_ = row;
    // The reductions may see the same rows in another shape.
    const Dims here = join(mixed_.item, {query});
    const Dim position = dot(here, dense_strides(join(mixed_.problem.batch, {blocks_.rows})));
    sweeps_.reduce(unflatten(position, sweeps_.summary_shape()), {});
    sweeps_.sweep([&](Evaluator& evaluator, const Dims& index, const Lanes& lanes) {
      const loop::Value weight =
          evaluator.value(mixed_.problem.input(), join(here, {index.back()}));
      b_.write(scores_.sum(row, index.back()), weight, lanes);
    });
  }

  void emit_epilogue(const Dim& row, const Dim& query) {
    const Contraction& problem = mixed_.problem;
    b_.for_vectors(0, problem.columns, problem.columns, lanes_,
                   [&](const Dim& column, const Lanes& lanes) {
                     Evaluator evaluator(b_, lanes);
                     evaluator.provide(problem.anchor, b_.read(mixed_.sum(row, column), lanes));
                     evaluator.store_result(problem.point(mixed_.item, query, column));
                   });
  }

  KernelBuilder& b_;
  int lanes_;
  HeadProduct scores_;
  HeadProduct mixed_;
  const RowBlocks& blocks_;
  std::unique_ptr<RowSource> queries_;
  RowSweeps sweeps_;
  Dim row_;  ///< The one that is being swept, within its block.
};

}  // namespace

Dim emit_attention(KernelBuilder& b, const Target& target) {
  return AttentionKernel(b, target, b.nodes_of(Role::Anchor)).emit();
}

}  // namespace trivet::cpu
