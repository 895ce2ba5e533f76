// Scans and scatters. Each line along the anchor's axis is worked through in order, and lines are
// independent. So a task takes a strip of neighbouring lines, and vectors run across them.
#include "backend/accumulator.h"
#include "backend/cpu/kernels/templates.h"
#include "backend/evaluator.h"
#include "ir/primitives/ordering.h"

namespace trivet::cpu {
namespace {

/// Lines to a task: several cache lines across, so that neighbouring tasks seldom share one.
constexpr int64_t strip_width = 256;

class LineKernel {
 public:
  LineKernel(KernelBuilder& b, const Cpu& target, Value anchor)
      : b_(b),
        lanes_(target.lanes()),
        anchor_(anchor),
        axis_(is_scan(*anchor) ? anchor->as<attr::Axis>().axis : anchor->as<attr::Scatter>().axis) {
    for (int64_t axis = axis_ + 1; axis < anchor.rank(); ++axis) {
      if (anchor.dim(axis) != 1) across_ = axis;
    }
  }

  Dim emit() {
    Dims strips = anchor_.shape();
    strips[axis_] = 1;
    if (across_ >= 0) strips[across_] = ceil_div(strips[across_], strip_width);
    b_.for_tasks(product(strips), [&](const Dim& task) {
      Dims corner = unflatten(task, strips);
      if (across_ >= 0) corner[across_] = b_.let(corner[across_], strips[across_]) * strip_width;
      if (is_scan(*anchor_)) {
        scan(corner);
      } else {
        if (!overwrites(*anchor_)) copy_table(corner);
        apply_updates(corner);
      }
    });
    return product(strips);
  }

 private:
  using Body = std::function<void(const Dims&, const Lanes&)>;

  /// Runs across the strip from `index`, as far as it lies within `x`.
  void across_strip(Value x, Dims index, const Body& body) {
    if (across_ < 0) {
      body(index, {});
      return;
    }
    const Dim begin = index[across_];
    const Dim& width = x.dim(across_);
    b_.for_vectors(begin, min(width - begin, strip_width), min(width, strip_width), lanes_,
                   [&](const Dim& position, const Lanes& lanes) {
                     index[across_] = position;
                     body(index, lanes);
                   });
  }

  /// Runs along the anchor's axis of `x`.
  void along_line(Value x, Dims index, const std::function<void(const Dims&)>& body) {
    b_.loop(x.dim(axis_), [&](const Dim& position) {
      index[axis_] = position;
      body(index);
    });
  }

  void store(const Dims& index, const Lanes& lanes, const loop::Value& x) {
    Evaluator evaluator(b_, lanes);
    evaluator.provide(anchor_, x);
    evaluator.store_result(index);
  }

  void scan(const Dims& corner) {
    const Op op = anchor_->definition->body->op;
    const DType wide = total_type(op, anchor_.dtype());
    across_strip(anchor_, corner, [&](const Dims& start, const Lanes& lanes) {
      const loop::Value total = b_.variable(b_.constant(identity(op, wide), lanes.count));
      along_line(anchor_, start, [&](const Dims& index) {
        const loop::Value x = Evaluator(b_, lanes).value(anchor_->operands[0], index);
        b_.set(total, b_.apply(op, {b_.get(total), b_.convert(x, wide)}));
        store(index, lanes, b_.convert(b_.get(total), anchor_.dtype()));
      });
    });
  }

  void copy_table(Dims corner) {
    const Body copy = [&](const Dims& index, const Lanes& lanes) {
      store(index, lanes, Evaluator(b_, lanes).value(anchor_->operands[0], index));
    };
    if (across_ >= 0) {
      along_line(anchor_, corner, [&](const Dims& index) { across_strip(anchor_, index, copy); });
      return;
    }
    const Dim& length = anchor_.dim(axis_);
    b_.for_vectors(0, length, length, lanes_, [&](const Dim& position, const Lanes& lanes) {
      corner[axis_] = position;
      copy(corner, lanes);
    });
  }

  /// The lanes are in different lines, so they never meet in one element.
  void apply_updates(const Dims& corner) {
    const Value updates = anchor_->operands[2];
    Dim has_updates = 0;
    for (int64_t axis = 0; axis < anchor_.rank(); ++axis) {
      if (updates.dim(axis) != anchor_.dim(axis))
        has_updates = min(has_updates, updates.dim(axis) - 1 - corner[axis]);
    }
    b_.when_holds(has_updates, [&] {
      along_line(updates, corner, [&](const Dims& start) {
        across_strip(updates, start, std::bind_front(&LineKernel::apply_update, this));
      });
    });
  }

  void apply_update(Dims index, const Lanes& lanes) {
    Evaluator evaluator(b_, lanes);
    loop::Value x = evaluator.value(anchor_->operands[2], index);
    const loop::Value target = b_.convert(evaluator.value(anchor_->operands[1], index), DType::I64);
    index[axis_] = evaluator.checked_index(*anchor_, target, anchor_.dim(axis_));
    const Location at = b_.locate_result(b_.result_index(index));
    if (const std::optional<Op> op = scatter_op(*anchor_))
      x = b_.apply(*op, {b_.read(at, lanes), x});
    b_.write(at, x, lanes);
  }

  KernelBuilder& b_;
  int lanes_;
  Value anchor_;
  int64_t axis_;
  int64_t across_ = -1;  ///< The last axis that is longer than 1, if it comes after `axis_`.
};

}  // namespace

Dim emit_scan_or_scatter(KernelBuilder& b, const Cpu& target, Value anchor) {
  return LineKernel(b, target, anchor).emit();
}

}  // namespace trivet::cpu
