// Winograd's method on codes. With the points 0, 1, -1, 2 and -2, the transforms of the input and
// of the weights take only small whole factors, and their results fit int16. The sums may wrap, and
// come out a known number of times too large, which is undone exactly.
#include <bit>

#include "backend/cpu/gemm/winograd.h"

namespace trivet::cpu {
namespace {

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

std::unique_ptr<OutputTransform> make_exact_winograd_output(KernelBuilder& b, const Gemm& gemm,
                                                            const Panels& panels,
                                                            OutputStage& stage) {
  return std::make_unique<ExactWinogradOutput>(b, gemm, panels, stage);
}

}  // namespace trivet::cpu
