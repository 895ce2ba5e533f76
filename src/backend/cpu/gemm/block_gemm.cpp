// A `block_matmul` that rounds its rows, or two that share those and an epilogue, as the gate and
// the layer beside it do. A task is one panel against one block of rows:
//
//   for each block of rows:       rounded first
//     for each panel:
//       for each tile of rows:    which fetches its share of the next panel
//         run the microkernel along all of K, for each matmul, and then the epilogue
#include "backend/cpu/gemm/accumulators.h"
#include "backend/cpu/gemm/block_microkernel.h"
#include "backend/cpu/gemm/output_stage.h"
#include "backend/cpu/gemm/templates.h"
#include "backend/evaluator.h"
#include "ir/expr/shape.h"

namespace trivet::cpu {
namespace {

class BlockGemm {
 public:
  BlockGemm(KernelBuilder& b, const Cpu& target, const Values& anchors)
      : b_(b),
        anchors_(anchors),
        gemm_(anchors.back()),
        weights_(b, gemm_.anchor, target.lanes()),
        microkernel_(b, target, weights_),
        panels_(b, gemm_, microkernel_.shape),
        a_(b, gemm_, target.lanes(), microkernel_.zero),
        rows_(RowBlocks::even(product(gemm_.m), rows_at_once(target), microkernel_.shape)),
        stage_(make_epilogue(b, target, gemm_, panels_)),
        sums_(b.scratch(DType::F32, std::ssize(anchors) * tile_floats())) {
    a_.reserve(min(rows_.longest, rows_.rows));
  }

  Dim emit() {
    for_row_blocks(b_, rows_.count, panels_.count, [&](const RowBlockTasks& tasks) {
      std::tie(first_row_, row_count_) = rows_.span(b_, tasks.block);
      stage_->start({}, tasks.block);
      b_.when_holds(tasks.is_new, [&] { a_.pack(first_row_, row_count_); });
      b_.loop(tasks.first_panel, tasks.first_panel + tasks.panels, panels_.count,
              [&](const Dim& panel) {
                rows_.for_tiles(b_, row_count_,
                                [&](const RowTile& tile) { emit_tile(panel, tile); });
              });
    });
    return rows_.count * panels_.count;
  }

 private:
  /// Threads that share a block each round it. So blocks are short, though not so short that
  /// fetching the weights would outlast multiplying by them. They stay in the second-level cache.
  int64_t rows_at_once(const Cpu& target) const {
    return std::clamp<int64_t>(target.l2_bytes / 2 / a_.row_bytes, 24, 64);
  }

  int64_t tile_floats() const { return microkernel_.shape.mr * BlockLayout::width; }

  void emit_tile(const Dim& panel, const RowTile& tile) {
    for_rows(tile, [&](const Dim&, const Dims& position) { stage_->prefetch(position, panel); });
    // Each tile of several fetches its share of the next panel, so that the memory is never idle.
    const int64_t bytes = weights_.panel_bytes;
    const Dim share = b_.let(ceil_div(bytes, tile.count), bytes + 1);
    const Dim distance = max(min(tile.count - 1, 1) * bytes, bytes_ahead) + tile.number * share;
    b_.loop(std::ssize(anchors_), [&](const Dim& matmul) {
      const loop::Value start = panel_of(matmul, panel);
      rows_.at_height(b_, tile, [&](int height) {
        std::vector<loop::Value> rows;
        for (int r = 0; r < height; ++r) rows.push_back(a_.row(tile.start + r));
        microkernel_.multiply(a_, {start, rows, b_.offset(sums_, matmul * tile_floats()),
                                   b_.offset(start, distance), share});
      });
    });
    for_rows(tile, [&](const Dim& r, const Dims& position) { put(r, position, panel); });
  }

  loop::Value panel_of(const Dim& matmul, const Dim& panel) const {
    const loop::Value last = weights_.address(panel, 0);
    if (anchors_.size() == 1) return last;
    const loop::Value first = BlockReader(b_, anchors_[0], 1).address(panel, 0);
    return b_.apply(Op::Select, {b_.holds(-matmul), first, last});
  }

  /// `body` gets each row's number within the tile, and its position.
  void for_rows(const RowTile& tile, const std::function<void(const Dim&, const Dims&)>& body) {
    b_.loop(0, tile.height, microkernel_.shape.mr, [&](const Dim& r) {
      body(r, gemm_.position({}, b_.let(first_row_ + tile.start + r, rows_.rows)));
    });
  }

  void put(const Dim& r, const Dims& position, const Dim& panel) {
    panels_.for_long_vectors(panel, [&](const Dim& column, const Lanes& lanes) {
      Evaluator evaluator(b_, lanes);
      for (int64_t i = 0; i < std::ssize(anchors_); ++i) {
        const Location sums{sums_, i * tile_floats() + r * BlockLayout::width + column};
        evaluator.provide(anchors_[i], b_.read(sums, lanes));
      }
      evaluator.store_result(join(position, {panel * BlockLayout::width + column}));
    });
  }

  KernelBuilder& b_;
  const Values& anchors_;
  Gemm gemm_;
  BlockReader weights_;
  BlockMicrokernel microkernel_;
  Panels panels_;
  RoundedRows a_;
  RowBlocks rows_;
  std::unique_ptr<OutputStage> stage_;
  loop::Value sums_;

  // The block of rows at hand.
  Dim first_row_;
  Dim row_count_;
};

}  // namespace

Dim emit_block_gemm(KernelBuilder& b, const Cpu& target, const Values& anchors) {
  return BlockGemm(b, target, anchors).emit();
}

}  // namespace trivet::cpu
