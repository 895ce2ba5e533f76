#include "backend/cpu/gemm/winograd.h"

#include "backend/cpu/gemm/direct_sums.h"
#include "ir/expr/shape.h"

namespace trivet::cpu {
namespace {

class CheckedWinogradOutput : public WinogradOutput {
 public:
  CheckedWinogradOutput(KernelBuilder& b, const Gemm& gemm, const Panels& panels,
                        OutputStage& stage, const Outliers& outliers)
      : WinogradOutput(b, gemm, panels, stage),
        outliers_(outliers),
        lanes_(panels.microkernel.lanes) {}

  void put(const ResultRow& row, const loop::Value& sums) override {
    const loop::Value has_outlier = outliers_.lie_in(row.number);
    repair(row, transform_and_measure(sums), has_outlier);
    pass_pixels_on(row);
  }

 private:
  /// Returns the least energy with which a pixel stands clear of the tile's rounding errors.
  loop::Value transform_and_measure(const loop::Value& sums) const {
    const loop::Value energies = b.variable(b.constant(make_scalar(DType::F32, 0), lanes_));
    const auto add = [&](const Vectors& column) {
      b.set(energies, b.apply(Op::Add, {b.get(energies), energy(b, column)}));
    };
    transform(sums, add, std::identity());
    const loop::Value total = b.fold_lanes(Op::Add, b.get(energies));
    return b.apply(Op::Mul, {total, b.constant_like(total, 1 / widest_range)});
  }

  /// Sums all of a tile directly if it has an outlier, or a pixel with less energy than `least`. A
  /// sparse image has many that see only zeros. Those are 0, unless `least` is a NaN.
  void repair(const ResultRow& row, const loop::Value& least, const loop::Value& has_outlier) {
    const loop::Value all_sound = b.variable(b.apply(Op::Not, {has_outlier}));
    for_pixels(row.position, [&](const Dims& pixel, const loop::Value& sums) {
      // Testing each lane asks a little more than their sum would, and takes no shuffles.
      const loop::Value are_clear = b.apply(Op::Less, {least, energy(b, load_row(sums))});
      b.when(b.any(are_clear), {}, [&] {
        for (int64_t column = 0; column < panels.width; column += lanes_)
          b.store(b.offset(sums, column), b.constant(make_scalar(DType::F32, 0), lanes_));
        const loop::Value is_zero = sees_only_zeros(b, gemm, row.item, pixel, lanes_);
        const loop::Value so_far =
            b.apply(Op::And, {b.get(all_sound), b.apply(Op::Equal, {least, least})});
        b.set(all_sound, b.apply(Op::And, {so_far, is_zero}));
      });
    });
    b.when(b.get(all_sound), {}, [&] {
      for_pixels(row.position, [&](const Dims& pixel, const loop::Value& sums) {
        sum_directly(b, gemm, panels, row.item, pixel, row.panel, sums);
      });
    });
  }

  const Outliers& outliers_;
  int lanes_;
};

}  // namespace

WinogradOutput::WinogradOutput(KernelBuilder& b, const Gemm& gemm, const Panels& panels,
                               OutputStage& stage)
    : OutputTransform(b, gemm, panels, stage),
      pixels_(b.scratch(gemm.anchor.dtype(),
                        gemm.winograd[0].outputs * gemm.winograd[1].outputs * panels.width)) {}

void WinogradOutput::prefetch(const Dims& tile, const Dim& panel) {
  for_pixels(tile, [&](const Dims& pixel, const loop::Value&) { stage.prefetch(pixel, panel); });
}

void WinogradOutput::for_pixels(const Dims& tile, const PixelBody& body) const {
  const auto along = [&](int axis, const std::function<void(const Dim&, const Dim&)>& inner) {
    const TileSpan span(gemm, tile, axis);
    const int64_t outputs = gemm.winograd[axis].outputs;
    const Dim& size = gemm.anchor.dim(axis + 1);
    const bool is_whole = size % (outputs * span.step) == 0;
    b.loop(0, is_whole ? outputs : min(ceil_div(size - span.first, span.step), outputs), outputs,
           [&](const Dim& i) { inner(i, span.first + i * span.step); });
  };
  along(0, [&](const Dim& i, const Dim& y) {
    along(1, [&](const Dim& j, const Dim& x) {
      body({tile[0], y, x}, b.offset(pixels_, (i * gemm.winograd[1].outputs + j) * panels.width));
    });
  });
}

void WinogradOutput::transform(const loop::Value& sums,
                               const std::function<void(const Vectors&)>& see,
                               const std::function<loop::Value(const loop::Value&)>& finish) const {
  const WinogradAxis& down = gemm.winograd[0];
  const WinogradAxis& across = gemm.winograd[1];
  const int lanes = panels.microkernel.lanes;
  b.loop(panels.width / lanes, [&](const Dim& vector) {
    std::vector<Vectors> lines(down.outputs);
    for (int64_t x = 0; x < across.points(); ++x) {
      Vectors column;
      for (int64_t y = 0; y < down.points(); ++y)
        column.push_back(b.load(
            b.offset(sums, (y * across.points() + x) * panels.width + vector * lanes), lanes));
      see(column);
      for (size_t y = 0; const loop::Value& half : transform_output(b, down, column))
        lines[y++].push_back(half);
    }
    for (int64_t pixel = 0; const Vectors& line : lines) {
      for (const loop::Value& output : transform_output(b, across, line))
        b.store(b.offset(pixels_, pixel++ * panels.width + vector * lanes), finish(output));
    }
  });
}

void WinogradOutput::pass_pixels_on(const ResultRow& row) const {
  for_pixels(row.position,
             [&](const Dims& pixel, const loop::Value& own) { pass_on(pixel, row.panel, own); });
}

std::unique_ptr<OutputTransform> make_checked_winograd_output(KernelBuilder& b, const Gemm& gemm,
                                                              const Panels& panels,
                                                              OutputStage& stage,
                                                              const Outliers& outliers) {
  return std::make_unique<CheckedWinogradOutput>(b, gemm, panels, stage, outliers);
}

}  // namespace trivet::cpu
