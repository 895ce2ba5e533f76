// One row that has many zeros, times packed weights. Its time goes on reading the weights, so each
// thread lists the elements that are not zero, and reads only their rows of each panel.
#include "backend/cpu/gemm/outlet.h"
#include "backend/cpu/gemm/register_tile.h"
#include "backend/cpu/kernels/skeletons.h"
#include "backend/evaluator.h"
#include "ir/expr/shape.h"

namespace trivet::cpu {
namespace {

class SparseRow {
 public:
  SparseRow(KernelBuilder& b, const Target& target, Value anchor)
      : b_(b),
        problem_(anchor),
        position_(problem_.position({}, 0)),
        lanes_(target.lanes),
        vectors_(choose_tile(target, problem_).vectors),
        panels_(b, problem_, vectors_, lanes_),
        outlet_(make_epilogue(b, target, problem_, panels_)),
        elements_(b.scratch(DType::F32, problem_.depth)),
        steps_(b.scratch(DType::I64, problem_.depth)),
        count_(b.scratch(DType::I64, 1)),
        sums_(b.scratch(DType::F32, panels_.width)) {}

  Dim emit() {
    b_.when_holds(-1 - b_.previous_task(panels_.count), [&] { list_elements(); });
    outlet_->start({}, 0);
    b_.for_tasks(panels_.count, [&](const Dim& panel) {
      multiply(panel);
      outlet_->put(position_, panel, [&](const Dim& column, const Lanes& lanes) {
        return b_.read({sums_, column}, {lanes.count});
      });
    });
    return panels_.count;
  }

 private:
  /// Each element is written, and a zero is then written over, so that nothing is mispredicted.
  void list_elements() {
    const loop::Value count = b_.variable(b_.index(0));
    b_.loop(problem_.depth, [&](const Dim& k) {
      const Dim end = b_.bind(b_.get(count), problem_.depth);
      const loop::Value x = Evaluator(b_, {}).value(problem_.input(), join(position_, {k}));
      b_.write({elements_, end}, x, {});
      b_.write({steps_, end}, b_.index(k), {});
      const loop::Value is_zero = b_.apply(Op::Equal, {x, b_.constant_like(x, 0)});
      b_.set(count, b_.apply(Op::Select, {is_zero, b_.index(end), b_.index(end + 1)}));
    });
    b_.store(count_, b_.get(count));
  }

  void multiply(const Dim& panel) {
    const Dim count = b_.bind(b_.load(count_, 1), problem_.depth + 1);
    // Several streams come from memory sooner than one.
    constexpr int streams = 4;
    const Dim part = count / streams;
    for_blocks(b_, part, [&](const Dim& block, const Dim& steps) {
      TileSums sums(b_, 1, vectors_, lanes_);
      const auto add = [&](const Dim& i) {
        sums.multiply({{b_.offset(elements_, i)}}, weights(panel, i), 1, {});
      };
      b_.loop(0, steps, problem_.depth, [&](const Dim& i) {
        for (int stream = 0; stream < streams; ++stream)
          add(stream * part + block * steps_per_block + i);
      });
      b_.when_holds(-block, [&] { b_.loop(part * streams, count, problem_.depth, add); });
      sums.store(sums_, panels_.width, block);
    });
  }

  /// Those that the list's element `i` meets.
  loop::Value weights(const Dim& panel, const Dim& i) {
    const Dim k = b_.bind(b_.read({steps_, i}, {}), problem_.depth);
    const Location at = *b_.locate(problem_.weights(), {0, panel, k, 0});
    return b_.offset(at.buffer, at.address);
  }

  KernelBuilder& b_;
  Contraction problem_;
  Dims position_;
  int lanes_;
  int vectors_;
  Panels panels_;
  std::unique_ptr<Outlet> outlet_;
  loop::Value elements_;
  loop::Value steps_;  ///< Where each of the elements lies along the depth.
  loop::Value count_;
  loop::Value sums_;
};

}  // namespace

Dim emit_sparse_row(KernelBuilder& b, const Target& target, Value anchor) {
  return SparseRow(b, target, anchor).emit();
}

}  // namespace trivet::cpu
