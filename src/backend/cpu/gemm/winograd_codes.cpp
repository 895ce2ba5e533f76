// Winograd's method on codes. With the points 0, 1, -1, 2 and -2, the transforms of the input and
// of the weights take only small whole factors, and their results fit int16. The sums may wrap, and
// come out a known number of times too large, which is undone exactly.
//
// Transformed weights take eight times the memory. So they stay bytes in the artifact, and the
// kernel transforms them as it needs them, which takes less time than fetching them would.
#include <bit>

#include "backend/cpu/gemm/winograd.h"
#include "ir/expr/shape.h"

namespace trivet::cpu {
namespace {

class WinogradWeights : public PanelLoader {
 public:
  WinogradWeights(KernelBuilder& b, const Gemm& gemm, const Panels& panels, const KBlocks& k_blocks)
      : PanelLoader(b, gemm, panels, k_blocks),
        down_(gemm.winograd[0]),
        across_(gemm.winograd[1]),
        per_tap_(gemm.channels() * panels.width),
        line_(b.scratch(DType::I16, across_.points() * per_tap_)) {}

  bool copies() const override { return true; }

  loop::Value load(const BBlock& at, const Dim& /*length*/) override {
    const Location start = *b.locate(gemm.weights(), {gemm.group(at.item), at.panel, 0, 0});
    const loop::Value panel = b.offset(start.buffer, start.address);
    for (int64_t line = 0; line < down_.points(); ++line)
      b.when_holds(equality(at.block, line), [&] { transform(panel, line); });
    return line_;
  }

 private:
  /// Each line fetches its share of the next panel meanwhile.
  void transform(const loop::Value& panel, int64_t line) {
    const int count = panels.microkernel.lanes * panels.microkernel.type.kr;
    const int64_t step = panels.width * panels.microkernel.type.kr;
    const int64_t taps = down_.taps * across_.taps;
    const int64_t pace = ceil_div(taps * step, down_.points());
    const Dim steps = per_tap_ / step;
    b.loop(steps, [&](const Dim& i) {
      for (int64_t ahead = 0; ahead < pace; ahead += cache_line)
        b.prefetch(b.offset(panel, taps * per_tap_ + (line * steps + i) * pace + ahead));
      for (int64_t first = 0; first < step; first += count) {
        Vectors columns;
        for (int64_t x = 0; x < across_.taps; ++x)
          columns.push_back(
              transform_down(b.offset(panel, (i * taps + x) * step + first), step, count)[line]);
        for (int64_t x = 0; const loop::Value& point : transform_weights(b, across_, columns))
          b.store(b.offset(line_, x++ * per_tap_ + i * step + first), point);
      }
    });
  }

  Vectors transform_down(const loop::Value& top, int64_t step, int count) {
    Vectors column;
    for (int64_t y = 0; y < down_.taps; ++y)
      column.push_back(
          b.convert(b.load(b.offset(top, y * across_.taps * step), count), DType::I16));
    return transform_weights(b, down_, column);
  }

  WinogradAxis down_;
  WinogradAxis across_;
  Dim per_tap_;  ///< The weights of a panel for each tap, and so for each point.
  loop::Value line_;
};

/// Each of Newton's steps doubles the bits that are right, and an odd number starts with three.
uint32_t inverse_modulo_word(uint32_t odd) {
  uint32_t inverse = odd;
  while (inverse * odd != 1) inverse *= 2 - inverse * odd;
  return inverse;
}

class ExactWinogradOutput : public WinogradOutput {
 public:
  using WinogradOutput::WinogradOutput;

  void put(const ResultRow& row, const loop::Value& sums) override {
    const auto excess =
        static_cast<uint32_t>(gemm.winograd[0].denominator() * gemm.winograd[1].denominator());
    const int twos = std::countr_zero(excess);
    const auto inverse = static_cast<int32_t>(inverse_modulo_word(excess >> twos));
    const auto divide = [&](const loop::Value& x) {
      const loop::Value even = b.apply(Op::Mul, {x, b.constant_like(x, inverse)});
      return b.apply(Op::ShiftRight, {even, b.constant_like(x, twos)});
    };
    transform(sums, [](const Vectors&) {}, divide);
    pass_pixels_on(row);
  }
};

}  // namespace

std::unique_ptr<BLoader> make_winograd_weights(KernelBuilder& b, const Gemm& gemm,
                                               const Panels& panels, const KBlocks& k_blocks) {
  return std::make_unique<WinogradWeights>(b, gemm, panels, k_blocks);
}

std::unique_ptr<OutputTransform> make_exact_winograd_output(KernelBuilder& b, const Gemm& gemm,
                                                            const Panels& panels,
                                                            OutputStage& stage) {
  return std::make_unique<ExactWinogradOutput>(b, gemm, panels, stage);
}

}  // namespace trivet::cpu
