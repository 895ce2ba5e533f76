// A convolution and the pool or depthwise convolution after it. The second keeps its channels
// apart, so it can take each panel as soon as that is done, while it is in the nearest caches. A
// block of rows is the lines that some lines of the result need; where two blocks overlap, both
// compute them.
#include <algorithm>
#include <numeric>

#include "backend/cpu/gemm/output_stage.h"
#include "backend/cpu/kernels/window_sums.h"
#include "backend/evaluator.h"
#include "ir/expr/shape.h"
#include "passes/analysis/codes.h"
#include "passes/analysis/estimates.h"

namespace trivet::cpu {
namespace {

class ChainedWindow : public OutputStage {
 public:
  ChainedWindow(KernelBuilder& b, const Cpu& target, const Gemm& gemm, const Panels& panels,
                Value second)
      : b_(b),
        target_(target),
        gemm_(gemm),
        panels_(panels),
        second_(second),
        window_(Window::of(*second)),
        row_height_(gemm.winograd.empty() ? 1 : gemm.winograd[0].outputs),
        height_(choose_height()),
        // Lines that are padded need no clipping.
        line_stride_((window_.before[1] + gemm.anchor.dim(2) + window_.after[1]) * panels.width),
        lines_(b.scratch(second.dtype(), most_row_lines() * row_height_ * line_stride_)),
        sums_(b, target, second, [this](const Dims& index, const Lanes& lanes) {
          return b_.read(place(index, index[3] - first_column_), {lanes.count});
        }) {
    fill_padding();
  }

  RowBlocks blocks() const override {
    const Dim& line_length = gemm_.m[1];
    const auto bounds = [this, line_length](const Dim& block) {
      const auto [begin, end] = row_lines(block);
      return std::pair(begin * line_length, end * line_length);
    };
    return {product(gemm_.m), ceil_div(second_.dim(1), height_), most_row_lines() * line_length,
            panels_.microkernel, bounds};
  }

  void start(const Dims& item, const Dim& block) override {
    image_ = item[0];
    block_ = block;
    first_line_ = b_.let(row_lines(block).first, gemm_.m[0]) * row_height_;
  }

  /// With a stride, finding a row's pixel of the result would cost more than waiting for it.
  bool prefetches() const override { return window_.strides == Dims(2, 1); }

  void prefetch(const Dims& pixel, const Dim& panel) override {
    for (int64_t column = 0; column < panels_.width; column += per_line(b_.result().dtype())) {
      const Location at =
          b_.locate_result(b_.result_index(join(pixel, {panel * panels_.width + column})));
      b_.prefetch(b_.offset(at.buffer, at.address));
    }
  }

  void put(const Dims& position, const Dim& panel, const Sums& sums) override {
    panels_.for_columns(panel, [&](const Dim& column, const Lanes& lanes) {
      Evaluator evaluator(b_, lanes);
      evaluator.provide(gemm_.anchor, sums(column, lanes));
      const Dims point = join(position, {panel * panels_.width + column});
      b_.write(place(position, column), evaluator.value(second_->operands[0], point),
               {lanes.count});
    });
  }

  void finish(const Dim& panel) override {
    first_column_ = panel * panels_.width;
    b_.loop(block_ * height_, end_of(block_), second_.dim(1), [&](const Dim& line) {
      sums_.for_strips(second_.dim(2), [&](const Dim& start, int length) {
        const Dims first{image_, line, b_.let(start, max(second_.dim(2) - length, 0) + 1)};
        const auto strip = [&](const Dim& column, const Lanes& lanes) {
          sums_.strip(first, length, first_column_ + column, lanes);
        };
        are_codes(second_) ? panels_.for_long_vectors(panel, strip)
                           : panels_.for_vectors(panel, strip);
      });
    });
  }

 private:
  /// The lines of the result in a block. They make the usual number of rows, or more where blocks
  /// overlap: that may add 4% to the work, or 12% where the threads would otherwise lack tasks.
  int64_t choose_height() const {
    const auto known = [](const Dim& size) {
      return size.is_constant() ? std::max<int64_t>(size.value(), 1) : typical::feature_map_side;
    };
    const int64_t stride = window_.strides[0].value();
    const int64_t overlap = std::max<int64_t>(window_.covered_length(0, 1).value() - stride, 0);
    const int64_t rows = row_limit(target_, gemm_, panels_.microkernel);
    const int64_t usual = rows / ceil_div(known(gemm_.anchor.dim(2)), row_width()) * row_height_;
    const int64_t shared_out = known(gemm_.anchor.dim(1)) * panels_.count.value() / enough_tasks;
    const int64_t lines = std::clamp(shared_out, overlap * 8, std::max(usual, overlap * 24));
    const int64_t step = std::lcm(stride, row_height_) / stride;
    int64_t height = round_up(std::max<int64_t>(ceil_div(lines, stride), 1), step);
    if (const Dim& all = second_.dim(1); all.is_constant())
      height = round_up(ceil_div(all.value(), ceil_div(all.value(), height)), step);
    return height;
  }

  int64_t row_width() const { return gemm_.winograd.empty() ? 1 : gemm_.winograd[1].outputs; }
  Dim end_of(const Dim& block) const { return min((block + 1) * height_, second_.dim(1)); }

  /// The lines of rows that a block needs. One of Winograd's tiles is several lines of pixels.
  std::pair<Dim, Dim> row_lines(const Dim& block) const {
    const Dim end = window_.covered_length(0, end_of(block)) - window_.before[0];
    return {max(block * height_ * window_.strides[0] - window_.before[0], 0) / row_height_,
            min(ceil_div(end, row_height_), gemm_.m[0])};
  }

  Dim most_row_lines() const {
    const Dim lead = (-window_.before[0]) % row_height_;
    return min(ceil_div(lead + window_.covered_length(0, height_), row_height_), gemm_.m[0]);
  }

  Location place(const Dims& pixel, const Dim& column) const {
    return {lines_, (pixel[1] - first_line_) * line_stride_ +
                        (pixel[2] + window_.before[1]) * panels_.width + column};
  }

  void fill_padding() {
    const int width = static_cast<int>(panels_.width);
    const loop::Value outside =
        b_.constant(identity(second_->definition->body->op, second_.dtype()), width);
    b_.loop(most_row_lines() * row_height_, [&](const Dim& line) {
      b_.loop(window_.before[1], [&](const Dim& i) {
        b_.store(b_.offset(lines_, line * line_stride_ + i * width), outside);
      });
      b_.loop(window_.after[1], [&](const Dim& i) {
        b_.store(b_.offset(lines_, (line + 1) * line_stride_ - (i + 1) * width), outside);
      });
    });
  }

  KernelBuilder& b_;
  const Cpu& target_;
  const Gemm& gemm_;
  const Panels& panels_;
  Value second_;
  Window window_;
  int64_t row_height_;  ///< In pixels.
  int64_t height_;      ///< Of a block, in lines of the result.
  Dim line_stride_;
  loop::Value lines_;
  WindowSums sums_;

  // The work at hand.
  Dim image_;
  Dim block_;
  Dim first_line_;
  Dim first_column_;
};

}  // namespace

std::unique_ptr<OutputStage> make_chained_window(KernelBuilder& b, const Cpu& target,
                                                 const Gemm& gemm, const Panels& panels,
                                                 Value window) {
  return std::make_unique<ChainedWindow>(b, target, gemm, panels, window);
}

}  // namespace trivet::cpu
