// One row that has many zeros, times packed weights. Its time goes on reading the weights, so each
// thread lists the elements that are not zero, and reads only their rows of each panel.
#include "backend/cpu/gemm/b_loader.h"
#include "backend/cpu/gemm/output_stage.h"
#include "backend/cpu/gemm/templates.h"
#include "backend/evaluator.h"
#include "ir/expr/shape.h"

namespace trivet::cpu {
namespace {

class SparseGemv {
 public:
  SparseGemv(KernelBuilder& b, const Cpu& target, Value anchor)
      : b_(b),
        gemm_(anchor),
        position_(gemm_.position({}, 0)),
        panels_(b, gemm_, choose_microkernel(target, *anchor)),
        output_(make_epilogue(b, target, gemm_, panels_)),
        elements_(b.scratch(DType::F32, gemm_.k)),
        steps_(b.scratch(DType::I64, gemm_.k)),
        count_(b.scratch(DType::I64, 1)),
        sums_(b.scratch(DType::F32, panels_.width)) {}

  Dim emit() {
    b_.when_holds(-1 - b_.previous_task(panels_.count), [&] { list_elements(); });
    output_->start({}, 0);
    b_.for_tasks(panels_.count, [&](const Dim& panel) {
      multiply(panel);
      output_->put(position_, panel, [&](const Dim& column, const Lanes& lanes) {
        return b_.read({sums_, column}, {lanes.count});
      });
    });
    return panels_.count;
  }

 private:
  /// Each element is written, and a zero is then written over, so that nothing is mispredicted.
  void list_elements() {
    const loop::Value count = b_.variable(b_.index(0));
    b_.loop(gemm_.k, [&](const Dim& k) {
      const Dim end = b_.bind(b_.get(count), gemm_.k);
      const loop::Value x = Evaluator(b_, {}).value(gemm_.input(), join(position_, {k}));
      b_.write({elements_, end}, x, {});
      b_.write({steps_, end}, b_.index(k), {});
      const loop::Value is_zero = b_.apply(Op::Equal, {x, b_.constant_like(x, 0)});
      b_.set(count, b_.apply(Op::Select, {is_zero, b_.index(end), b_.index(end + 1)}));
    });
    b_.store(count_, b_.get(count));
  }

  void multiply(const Dim& panel) {
    const Dim count = b_.bind(b_.load(count_, 1), gemm_.k + 1);
    // Several streams come from memory sooner than one.
    constexpr int streams = 4;
    const Dim part = count / streams;
    for_blocks(b_, part, [&](const Dim& block, const Dim& steps) {
      Accumulators sums(b_, panels_.microkernel, 1);
      const auto add = [&](const Dim& i) {
        const BOperand row = read_panel(b_, panels_.microkernel, weights(panel, i));
        sums.multiply({{b_.offset(elements_, i)}}, row, 1);
      };
      b_.loop(0, steps, gemm_.k, [&](const Dim& i) {
        for (int stream = 0; stream < streams; ++stream)
          add(stream * part + block * steps_per_block + i);
      });
      b_.when_holds(-block, [&] { b_.loop(part * streams, count, gemm_.k, add); });
      sums.store(sums_, panels_.width, block);
    });
  }

  /// Those that the list's element `i` meets.
  loop::Value weights(const Dim& panel, const Dim& i) {
    const Dim k = b_.bind(b_.read({steps_, i}, {}), gemm_.k);
    const Location at = *b_.locate(gemm_.weights(), {0, panel, k, 0});
    return b_.offset(at.buffer, at.address);
  }

  KernelBuilder& b_;
  Gemm gemm_;
  Dims position_;
  Panels panels_;
  std::unique_ptr<OutputStage> output_;
  loop::Value elements_;
  loop::Value steps_;  ///< Where each of the elements lies along K.
  loop::Value count_;
  loop::Value sums_;
};

}  // namespace

Dim emit_sparse_gemv(KernelBuilder& b, const Cpu& target, Value anchor) {
  return SparseGemv(b, target, anchor).emit();
}

}  // namespace trivet::cpu
