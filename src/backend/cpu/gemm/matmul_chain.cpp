// Two matmuls with reductions along the rows between them: attention that is not the primitive,
// as where its weights are quantised. A task is one block of one head's queries:
//
//   for each head:                its keys and values are packed
//     for each block of queries:
//       multiply by the keys      into whole rows of scores, in scratch memory
//       sweep each row            whatever the graph does there, ending in the row of weights
//       multiply by the values    and run the epilogue
#include "backend/cpu/gemm/b_loader.h"
#include "backend/cpu/gemm/blocking.h"
#include "backend/cpu/gemm/head_matmul.h"
#include "backend/cpu/gemm/head_operand.h"
#include "backend/cpu/gemm/panels.h"
#include "backend/cpu/gemm/templates.h"
#include "backend/cpu/kernels/row_sweeps.h"

namespace trivet::cpu {
namespace {

/// One of the two matmuls, with all of one head's second operand packed in scratch memory.
class HeadGemm : public HeadOperand {
 public:
  using RowStart = std::function<loop::Value(const Dim&)>;
  using TileDone = std::function<void(const Dim&, const RowTile&)>;

  HeadGemm(KernelBuilder& b, const HeadMatmul& matmul, const RowBlocks& blocks)
      : HeadOperand(b, matmul, std::nullopt),
        type(matmul.microkernel.type),
        b_(b),
        blocks_(blocks),
        // One more cache line keeps rows of a power of two apart in the cache.
        stride_(panels.count * panels.width + per_line(DType::F32)),
        sums_(b.scratch(DType::F32, min(blocks.longest, blocks.rows) * stride_)) {}

  /// Where a row of the block has a column of its result.
  Location sum(const Dim& row, const Dim& column) const { return {sums_, row * stride_ + column}; }
  loop::Value row_of_sums(const Dim& row) const { return b_.offset(sums_, row * stride_); }

  /// Multiplies `count` rows. `done` gets the panel and the rows of each tile of sums.
  void multiply(const Dim& count, const RowStart& start_of, int64_t interleaved,
                const TileDone& done = {}) {
    b_.loop(panels.count, [&](const Dim& panel) {
      blocks_.for_tiles(b_, count, [&](const RowTile& rows) {
        for_blocks(b_, depth, [&](const Dim& block, const Dim& steps) {
          const Dim first = block * steps_per_block;
          blocks_.at_height(b_, rows, [&](int height) {
            AOperand from{{}, interleaved};
            for (int r = 0; r < height; ++r)
              from.rows.push_back(b_.offset(start_of(rows.start + r), first * interleaved));
            Accumulators sums(b_, panels.microkernel, height);
            sums.multiply(from, at(first, panel * panels.width), steps);
            sums.store(b_.offset(row_of_sums(rows.start), panel * panels.width), stride_, block);
          });
        });
        if (done) done(panel, rows);
      });
    });
  }

  const MicrokernelType& type;

 private:
  KernelBuilder& b_;
  const RowBlocks& blocks_;
  Dim stride_;
  loop::Value sums_;
};

/// Both matmuls cut the queries alike, so the lower of their microkernels decides.
RowBlocks query_blocks(const HeadMatmul& first, const HeadMatmul& second) {
  return RowBlocks::even(
      first.gemm.anchor.dim(-2), queries_per_block,
      (first.microkernel.mr <= second.microkernel.mr ? first : second).microkernel);
}

class MatmulChain {
 public:
  MatmulChain(KernelBuilder& b, const Cpu& target, const HeadMatmul& first,
              const HeadMatmul& second)
      : b_(b),
        blocks_(query_blocks(first, second)),
        scores_(b, first, blocks_),
        mixed_(b, second, blocks_),
        queries_(make_a_loader(b, scores_.gemm, min(blocks_.longest, blocks_.rows),
                               scores_.panels.microkernel)),
        sweeps_(b, target.lanes(), {mixed_.gemm.input()},
                [this](Evaluator& evaluator, const Dims& index, const Lanes& lanes) {
                  evaluator.provide(scores_.gemm.anchor,
                                    b_.read(scores_.sum(row_, index.back()), {lanes.count}));
                }) {}

  Dim emit() {
    const Dim heads = product(scores_.gemm.batch);
    const Dim& count = blocks_.count;
    const auto [first, end] = b_.task_range(heads * count);
    b_.loop(first / count, (end - 1) / count + 1, heads, [&](const Dim& head) {
      scores_.start(head);
      mixed_.start(head);
      b_.loop(max(first - head * count, 0), min(end - head * count, count), count,
              [&](const Dim& block) { emit_block(block); });
    });
    return heads * count;
  }

 private:
  Dim query(const Dim& row) { return b_.let(first_query_ + row, blocks_.rows); }

  /// They take the place of the row's scores, and are no wider.
  loop::Value row_of_weights(const Dim& row) {
    return b_.bitcast(scores_.row_of_sums(row), mixed_.type.a);
  }

  void emit_block(const Dim& block) {
    Dim count;
    std::tie(first_query_, count) = blocks_.span(b_, block);
    queries_->start(scores_.item, first_query_);
    queries_->pack(count);
    scores_.multiply(
        count, [&](const Dim& row) { return queries_->row({query(row)}); }, queries_->interleaved);
    const Dim& batch = sweeps_.batch();
    b_.loop(0, ceil_div(count, batch), blocks_.longest, [&](const Dim& number) {
      const Dim first = b_.let(number * batch, blocks_.longest);
      weigh(first, batch == 1 ? 1 : min(count - first, batch));
    });
    mixed_.multiply(
        count, [&](const Dim& row) { return row_of_weights(row); }, 1,
        [&](const Dim& panel, const RowTile& tile) { emit_epilogue(panel, tile); });
  }

  /// Replaces rows of scores by their weights. Whole vectors stay within a row's padding.
  void weigh(const Dim& first, const Dim& count) {
    Dims here;
    const auto row_at = [&](const Dim& number) {
      row_ = b_.let(first + number, blocks_.longest);
      here = part(mixed_.gemm.point(mixed_.item, query(row_), 0), 0, -1);
      // The reductions may see the same rows in yet another shape.
      const Dim position = dot(here, dense_strides(part(mixed_.gemm.anchor.shape(), 0, -1)));
      return unflatten(position, sweeps_.summary_shape());
    };
    sweeps_.reduce(count, row_at, {}, [&](const Dims& /*row*/) {
      sweeps_.sweep([&](Evaluator& evaluator, const Dims& index, const Lanes& lanes) {
        const loop::Value weight = evaluator.value(mixed_.gemm.input(), join(here, {index.back()}));
        b_.write({row_of_weights(row_), index.back()}, b_.convert(weight, mixed_.type.a),
                 {lanes.count});
      });
      if (mixed_.depth != mixed_.gemm.k) {  // The last step may lack its second half.
        const loop::Value zero = b_.constant(make_scalar(mixed_.type.a, 0));
        b_.write({row_of_weights(row_), mixed_.gemm.k}, zero, {});
      }
      const Dim number = query(row_);
      prefetch_query(b_, scores_.gemm, scores_.next_item, number);
      prefetch_value(b_, mixed_.gemm, mixed_.next_item, number);
    });
  }

  void emit_epilogue(const Dim& panel, const RowTile& tile) {
    b_.loop(0, tile.height, blocks_.tile_rows, [&](const Dim& r) {
      const Dim row = tile.start + r;
      const Dim position = query(row);
      mixed_.panels.for_columns(panel, [&](const Dim& within, const Lanes& lanes) {
        const Dim column = panel * mixed_.panels.width + within;
        Evaluator evaluator(b_, lanes);
        evaluator.provide(mixed_.gemm.anchor, b_.read(mixed_.sum(row, column), lanes));
        evaluator.store_result(mixed_.gemm.point(mixed_.item, position, column));
      });
    });
  }

  KernelBuilder& b_;
  RowBlocks blocks_;
  HeadGemm scores_;
  HeadGemm mixed_;
  std::unique_ptr<ALoader> queries_;
  RowSweeps sweeps_;

  // The work at hand.
  Dim first_query_;
  Dim row_;  ///< The one that is being swept, within its block.
};

}  // namespace

Dim emit_matmul_chain(KernelBuilder& b, const Cpu& target) {
  const Values anchors = b.group().nodes_of(Role::Anchor);
  const HeadMatmul first = plan_head_matmul(target, b.numerics(), anchors[0], false);
  const HeadMatmul second = plan_head_matmul(target, b.numerics(), anchors[1], true);
  return MatmulChain(b, target, first, second).emit();
}

}  // namespace trivet::cpu
