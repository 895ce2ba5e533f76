// A thread takes one vector of a pixel's channels. A tap in the padding reads the nearest pixel and
// drops it: without branches, the loads of all taps are under way together.
#include "backend/accumulator.h"
#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/kernels/threads.h"
#include "backend/evaluator.h"
#include "ir/primitives/builder.h"

namespace trivet::cuda {
namespace {

/// A 3x3 window is unrolled whole, and a larger one a row at a time.
constexpr int64_t most_unrolled_taps = 11;

class WindowKernel {
 public:
  WindowKernel(KernelBuilder& b, Value anchor)
      : b_(b),
        anchor_(anchor),
        input_(anchor->operands[0]),
        space_(part(input_.shape(), 1, -1)),
        window_(Window::of(*anchor)),
        op_(anchor->definition->body->op),
        lanes_{lanes_for(b, anchor.dim(-1))} {}

  Dim emit() {
    Dims vectors = anchor_.shape();
    vectors.back() = vectors.back() / lanes_.count;
    return for_threads(b_, product(vectors), [&](const Dim& item) {
      Dims index = unflatten(item, vectors);
      for (size_t i = 0; i < index.size(); ++i) index[i] = b_.let(index[i], vectors[i]);
      index.back() = index.back() * lanes_.count + b_.lane(lanes_.count);
      emit_pixel(index);
    });
  }

 private:
  void emit_pixel(const Dims& index) {
    const Accumulator sum(b_, op_, {anchor_.dtype(), lanes_.count}, product(window_.size),
                          {.block = taps_per_block});
    // An empty image has no nearest pixel.
    b_.when_holds(product(space_) - 1,
                  [&] { for_taps({}, [&](const Dims& tap) { add_tap(sum, index, tap); }); });
    Evaluator evaluator(b_, lanes_);
    evaluator.provide(anchor_, sum.total());
    evaluator.store_result(index);
  }

  loop::Value neutral() { return b_.constant(identity(op_, anchor_.dtype())); }

  void add_tap(const Accumulator& sum, const Dims& index, const Dims& tap) {
    Evaluator evaluator(b_, lanes_);
    const Dim& channel = index.back();
    const Dims at = window_.coordinates(part(index, 1, -1), tap);
    Dims nearest{index[0]};
    for (size_t i = 0; i < at.size(); ++i)
      nearest.push_back(b_.let(max(min(at[i], space_[i] - 1), 0), space_[i]));
    nearest.push_back(anchor_->is(prim::conv) ? channel / (anchor_.dim(-1) / input_.dim(-1))
                                              : channel);
    const loop::Value x = b_.apply(
        Op::Select,
        {is_inside(at), b_.convert(evaluator.value(input_, nearest), anchor_.dtype()), neutral()});
    if (!anchor_->is(prim::conv)) return sum.add(x);
    const loop::Value weight = evaluator.value(anchor_->operands[1], join(tap, {0, channel}));
    sum.add_product(x, b_.convert(weight, anchor_.dtype()));
  }

  loop::Value is_inside(const Dims& at) {
    loop::Value all = b_.constant(make_integer(DType::Bool, 1));
    for (const Dim& condition : inside(at, space_)) {
      if (!proves_le(0, condition)) all = b_.apply(Op::And, {all, b_.holds(condition)});
    }
    return all;
  }

  /// Runs over the axes that `tap` does not have yet.
  void for_taps(const Dims& tap, const std::function<void(const Dims&)>& body) {
    const Dims rest = part(window_.size, std::ssize(tap));
    if (rest.empty()) return body(tap);
    const auto next = [&](const Dim& i) { for_taps(join(tap, {i}), body); };
    if (!proves_le(product(rest), most_unrolled_taps)) return b_.loop(rest[0], next);
    for (int64_t i = 0; i < rest[0].value(); ++i) next(i);
  }

  KernelBuilder& b_;
  Value anchor_;
  Value input_;
  Dims space_;
  Window window_;
  Op op_;
  Lanes lanes_;
};

}  // namespace

Dim emit_window(KernelBuilder& b, Value anchor) { return WindowKernel(b, anchor).emit(); }

}  // namespace trivet::cuda
