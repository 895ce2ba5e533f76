// Transformed weights take eight times the memory of bytes, or sixteen as floats. So those stay
// bytes in the artifact, and the kernel transforms them as it needs them, which takes less time
// than fetching them would.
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
        type_(panels.microkernel.type.a),
        step_(panels.width * panels.microkernel.type.kr),
        per_tap_(gemm.channels() * panels.width),
        zeros_(b, gemm, panels),
        line_(b.scratch(type_, across_.points() * per_tap_)) {}

  bool copies() const override { return true; }

  loop::Value load(const BBlock& at, const Dim& /*length*/) override {
    Dims index(gemm.weights().rank(), 0);
    index[0] = gemm.group(at.item);
    index[1] = at.panel;
    const Location start = *b.locate(gemm.weights(), index);
    const loop::Value panel = b.offset(start.buffer, start.address);
    zeros_.load(at);
    for (int64_t line = 0; line < down_.points(); ++line)
      b.when_holds(equality(at.block, line), [&] { transform(panel, line); });
    return line_;
  }

 private:
  int64_t taps() const { return down_.taps * across_.taps; }
  int vector_length() const { return panels.microkernel.lanes * panels.microkernel.type.kr; }

  /// Each line fetches its share of the next panel meanwhile.
  void transform(const loop::Value& panel, int64_t line) {
    const int64_t pace = ceil_div(taps() * step_, down_.points());
    const Dim steps = per_tap_ / step_;
    b.loop(steps, [&](const Dim& i) {
      for (int64_t ahead = 0; ahead < pace; ahead += cache_line)
        b.prefetch(b.offset(panel, taps() * per_tap_ + (line * steps + i) * pace + ahead));
      for (int64_t first = 0; first < step_; first += vector_length()) {
        Vectors columns;
        for (int64_t x = 0; x < across_.taps; ++x) {
          Vectors column;
          for (int64_t y = 0; y < down_.taps; ++y)
            column.push_back(weights(panel, i, y * across_.taps + x, first));
          columns.push_back(transform_weights(b, down_, column)[line]);
        }
        for (int64_t x = 0; const loop::Value& point : transform_weights(b, across_, columns)) {
          b.store(b.offset(line_, x * per_tap_ + i * step_ + first), divided(point, line, x));
          ++x;
        }
      }
    });
  }

  /// A widening convolution has the taps of each step side by side.
  loop::Value weights(const loop::Value& panel, const Dim& step, int64_t tap, int64_t first) const {
    const Dim place =
        down_.is_whole ? (step * taps() + tap) * step_ : tap * per_tap_ + step * step_;
    const loop::Value codes = b.load(b.offset(panel, place + first), vector_length());
    return zeros_.centre(b.convert(codes, type_), first);
  }

  loop::Value divided(const loop::Value& point, int64_t y, int64_t x) const {
    if (down_.is_whole) return point;
    const double factor = 1 / (down_.divisors()[y] * across_.divisors()[x]);
    return b.apply(Op::Mul, {point, b.constant_like(point, factor)});
  }

  WinogradAxis down_;
  WinogradAxis across_;
  DType type_;
  int64_t step_;  ///< The weights of a panel for one step of K.
  Dim per_tap_;   ///< The same for each tap, and so for each point.
  WeightZeros zeros_;
  loop::Value line_;
};

}  // namespace

std::unique_ptr<BLoader> make_winograd_weights(KernelBuilder& b, const Gemm& gemm,
                                               const Panels& panels, const KBlocks& k_blocks) {
  return std::make_unique<WinogradWeights>(b, gemm, panels, k_blocks);
}

}  // namespace trivet::cpu
