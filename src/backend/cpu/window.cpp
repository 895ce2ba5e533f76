// A task takes one line of output pixels. Vectors run along the channels, several at a time, and
// the loops over the taps are clipped to the input, so that the padding costs nothing.
#include "backend/cpu/skeletons.h"
#include "backend/evaluator.h"
#include "ops/ops.h"

namespace trivet::cpu {
namespace {

/// Enough independent sums to hide an FMA's latency behind the loads.
constexpr int vectors_at_once = 4;

class WindowKernel {
 public:
  WindowKernel(KernelBuilder& b, const Target& target, Value anchor)
      : b_(b), lanes_(target.lanes), anchor_(anchor), window_(Window::of(*anchor)) {}

  Dim emit() {
    const Dims lines = part(anchor_.shape(), 0, -2);
    const Dim& channels = anchor_.size(-1);
    const int64_t step = int64_t{lanes_} * vectors_at_once;
    b_.for_tasks(product(lines), [&](const Dim& task) {
      b_.loop(anchor_.size(-2), [&](const Dim& column) {
        const Dims pixel = join(unflatten(task, lines), {column});
        b_.loop(channels / step, [&](const Dim& block) {
          Dims vectors;
          for (int v = 0; v < vectors_at_once; ++v)
            vectors.push_back(block * step + v * lanes_ + b_.lane(lanes_));
          emit_pixel(pixel, vectors, {lanes_});
        });
        b_.for_vectors(
            channels / step * step, channels % step, channels % step, lanes_,
            [&](const Dim& channel, const Lanes& lanes) { emit_pixel(pixel, {channel}, lanes); });
      });
    });
    return product(lines);
  }

 private:
  void emit_pixel(const Dims& pixel, const Dims& channels, const Lanes& lanes) {
    const Op op = anchor_->definition->body->op;
    std::vector<loop::Value> totals;
    for (size_t v = 0; v < channels.size(); ++v) {
      totals.push_back(b_.variable(b_.constant(identity(op, anchor_.dtype()), lanes.count)));
    }
    for_taps(part(pixel, 1), {}, [&](const Dims& tap) {
      const Dims at = join({pixel[0]}, window_.coordinates(part(pixel, 1), tap));
      for (size_t v = 0; v < channels.size(); ++v) {
        b_.set(totals[v], accumulate(b_.get(totals[v]), at, tap, channels[v], lanes));
      }
    });
    for (size_t v = 0; v < channels.size(); ++v) {
      Evaluator evaluator(b_, lanes);
      evaluator.provide(anchor_, b_.get(totals[v]));
      evaluator.store_result(join(pixel, {channels[v]}));
    }
  }

  loop::Value accumulate(const loop::Value& total, const Dims& at, const Dims& tap,
                         const Dim& channel, const Lanes& lanes) {
    Evaluator evaluator(b_, lanes);
    const Value input = anchor_->operands[0];
    if (!anchor_->is(prim::conv)) {
      return b_.apply(anchor_->definition->body->op,
                      {total, evaluator.value(input, join(at, {channel}))});
    }
    const Dim multiplier = anchor_.size(-1) / input.size(-1);
    const loop::Value x = evaluator.value(input, join(at, {channel / multiplier}));
    const loop::Value weight = evaluator.value(anchor_->operands[1], join(tap, {0, channel}));
    return b_.mul_add(x, b_.convert(weight, anchor_.dtype()), total);
  }

  /// Loops over the taps that fall inside the input, along the axes that `tap` does not have yet.
  void for_taps(const Dims& position, const Dims& tap,
                const std::function<void(const Dims&)>& body) {
    const size_t axis = tap.size();
    if (axis == position.size()) {
      body(tap);
      return;
    }
    const Dim origin = position[axis] * window_.strides[axis] - window_.before[axis];
    const Dim& dilation = window_.dilations[axis];
    const Dim& length = anchor_->operands[0].shape()[axis + 1];
    b_.loop(max(ceil_div(-origin, dilation), 0),
            min(ceil_div(length - origin, dilation), window_.size[axis]), window_.size[axis],
            [&](const Dim& i) { for_taps(position, join(tap, {i}), body); });
  }

  KernelBuilder& b_;
  int lanes_;
  Value anchor_;
  Window window_;
};

}  // namespace

Dim emit_window(KernelBuilder& b, const Target& target, Value anchor) {
  return WindowKernel(b, target, anchor).emit();
}

}  // namespace trivet::cpu
