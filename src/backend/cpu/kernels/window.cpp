// A task takes one line of output pixels: in strips where the window lies wholly inside the line of
// the input, and one by one at the ends.
#include "backend/cpu/kernels/templates.h"
#include "backend/cpu/kernels/window_sums.h"
#include "backend/evaluator.h"
#include "ir/primitives/builder.h"

namespace trivet::cpu {
namespace {

/// Enough independent sums to hide an FMA's latency behind the loads.
constexpr int vectors_at_once = 4;

/// A strip unrolls the taps of a line.
constexpr int64_t widest_strip_window = 11;

/// Bytes fill a register if their channels divide into such. Few CPUs can mask them.
int lanes_for(Value anchor, const Cpu& target) {
  int lanes = std::max(target.lanes(anchor.dtype()), target.lanes());
  while (lanes > target.lanes() && anchor.dim(-1) % lanes != 0) lanes /= 2;
  return lanes;
}

class WindowKernel {
 public:
  WindowKernel(KernelBuilder& b, const Cpu& target, Value anchor)
      : b_(b),
        lanes_(lanes_for(anchor, target)),
        anchor_(anchor),
        channels_(anchor.dim(-1)),
        sums_(b, target, anchor, [&b, anchor](const Dims& index, const Lanes& lanes) {
          return Evaluator(b, lanes).value(anchor->operands[0], index);
        }) {}

  Dim emit() {
    const Dims lines = part(anchor_.shape(), 0, -2);
    const auto [begin, count] = middle();
    b_.for_tasks(product(lines), [&](const Dim& task) {
      const Dims line = unflatten(task, lines);
      b_.loop(anchor_.dim(-2) - count, [&](const Dim& i) {
        emit_pixel(join(line, {column(i + min(max(i + 1 - begin, 0), 1) * count, 1)}));
      });
      sums_.for_strips(count, [&](const Dim& start, int length) {
        const Dims first = join(line, {column(begin + start, length)});
        b_.for_vectors(0, channels_, channels_, lanes_,
                       [&](const Dim& channel, const Lanes& lanes) {
                         sums_.strip(first, length, channel, lanes);
                       });
      });
    });
    return product(lines);
  }

 private:
  Dim column(const Dim& first, int length) {
    return b_.let(first, max(anchor_.dim(-2) - length, 0) + 1);
  }

  /// The first pixel of a line that goes in a strip, and how many do.
  std::pair<Dim, Dim> middle() const {
    const Window window = Window::of(*anchor_);
    if (window.size.back().value() > widest_strip_window) return {0, 0};
    const Dim& stride = window.strides.back();
    const Dim room = anchor_->operands[0].dim(-2) + window.before.back() -
                     window.covered_length(window.size.size() - 1, 1);
    const Dim begin = max(ceil_div(window.before.back(), stride), 0);
    return {begin, max(min(room / stride + 1, anchor_.dim(-2)) - begin, 0)};
  }

  void emit_pixel(const Dims& pixel) {
    const int64_t step = int64_t{lanes_} * vectors_at_once;
    b_.loop(channels_ / step, [&](const Dim& block) {
      Dims vectors;
      for (int v = 0; v < vectors_at_once; ++v)
        vectors.push_back(block * step + v * lanes_ + b_.lane(lanes_));
      sums_.pixel(pixel, vectors, {lanes_});
    });
    b_.for_vectors(
        channels_ / step * step, channels_ % step, channels_ % step, lanes_,
        [&](const Dim& channel, const Lanes& lanes) { sums_.pixel(pixel, {channel}, lanes); });
  }

  KernelBuilder& b_;
  int lanes_;
  Value anchor_;
  Dim channels_;
  WindowSums sums_;
};

}  // namespace

Dim emit_window(KernelBuilder& b, const Cpu& target, Value anchor) {
  return WindowKernel(b, target, anchor).emit();
}

}  // namespace trivet::cpu
