// A task takes one line. Its elements become integer keys, which gather in a buffer along with
// their positions. Whenever the buffer fills, it is merge-sorted and cut back to the limit, and
// from then on only better keys get in. So the first k of n take n log k steps at worst, and about
// n as a rule.
#include <bit>

#include "backend/cpu/kernels/templates.h"
#include "backend/evaluator.h"
#include "backend/sort_key.h"
#include "ir/expr/shape.h"
#include "ir/primitives/attributes.h"

namespace trivet::cpu {
namespace {

/// Keeps the sorts rare where the limit is tiny.
constexpr int64_t spare_entries = 16;

class SortKernel {
 public:
  SortKernel(KernelBuilder& b, Value anchor)
      : b_(b),
        anchor_(anchor),
        axis_(anchor->as<attr::Sort>().axis),
        length_(anchor.dim(axis_)),
        limit_(anchor->as<attr::Sort>().limit),
        capacity_(min(length_, 2 * limit_ + spare_entries)),
        // Each pass merges from one half into the other, and looks one entry past a run's end.
        keys_(b.scratch(DType::I64, 2 * capacity_ + 1)),
        positions_(b.scratch(DType::I64, 2 * capacity_)) {}

  Dim emit() {
    Dims lines = anchor_.shape();
    lines[axis_] = 1;
    b_.for_tasks(product(lines), [&](const Dim& task) { emit_line(unflatten(task, lines)); });
    return product(lines);
  }

 private:
  /// The value of a variable that counts entries.
  Dim current(const loop::Value& variable) { return b_.bind(b_.get(variable), capacity_ + 1); }
  loop::Value load(const loop::Value& array, const Dim& at) { return b_.read({array, at}, {}); }

  void emit_line(Dims index) {
    filled_ = b_.variable(b_.index(0));
    half_ = b_.variable(b_.index(0));
    worst_ = b_.variable(b_.constant(identity(Op::Min, DType::I64)));
    b_.loop(length_, [&](const Dim& position) {
      index[axis_] = position;
      if (limit_ != length_) store_place(index, limit_);
      offer(sort_key(b_, anchor_, index), position);
      b_.when_holds(max(current(filled_) - capacity_, position + 1 - length_), [&] {
        sort();
        cut_to_limit();
      });
    });
    const Dim first = current(half_);
    b_.loop(limit_, [&](const Dim& place) {
      index[axis_] = b_.bind(load(positions_, first + place), length_);
      store_place(index, place);
    });
  }

  void store_place(const Dims& index, const Dim& place) {
    Evaluator evaluator(b_, {});
    evaluator.provide(anchor_, b_.index(place));
    evaluator.store_result(index);
  }

  void offer(const loop::Value& key, const Dim& position) {
    b_.when(b_.apply(Op::LessEqual, {key, b_.get(worst_)}), [&] {
      const Dim filled = current(filled_);
      const Dim at = current(half_) + filled;
      b_.write({keys_, at}, key, {});
      b_.write({positions_, at}, b_.index(position), {});
      b_.set(filled_, b_.index(filled + 1));
    });
  }

  void cut_to_limit() {
    b_.set(filled_, b_.index(limit_));
    // A later key must beat the last that is kept. If this wraps, all get in, which does no harm.
    const loop::Value last = load(keys_, current(half_) + max(limit_ - 1, 0));
    b_.set(worst_, b_.apply(Op::Sub, {last, b_.index(1)}));
  }

  void sort() {
    const Dim filled = current(filled_);
    const loop::Value run = b_.variable(b_.index(1));
    const auto most = static_cast<uint64_t>(std::min(capacity_.range().max, max_dim));
    b_.loop(static_cast<int64_t>(std::bit_width(most - 1)), [&](const Dim&) {
      b_.when(b_.apply(Op::Less, {b_.get(run), b_.index(filled)}), [&] {
        const Dim width = current(run);
        const Dim from = current(half_);
        b_.loop(0, ceil_div(filled, 2 * width), capacity_, [&](const Dim& pair) {
          const Dim begin = b_.let(pair * 2 * width, capacity_);
          merge(from, begin, min(begin + width, filled), min(begin + 2 * width, filled));
        });
        b_.set(half_, b_.index(capacity_ - from));
        b_.set(run, b_.index(2 * width));
      });
    });
  }

  /// Merges two neighbouring runs of the half at `from` into the other half, without a branch.
  void merge(const Dim& from, const Dim& begin, const Dim& middle, const Dim& end) {
    const loop::Value next_left = b_.variable(b_.index(begin));
    const loop::Value next_right = b_.variable(b_.index(middle));
    b_.loop(begin, end, capacity_, [&](const Dim& out) {
      const Dim left = current(next_left);
      const Dim right = current(next_right);
      const loop::Value in_order =
          b_.apply(Op::LessEqual, {load(keys_, from + left), load(keys_, from + right)});
      const loop::Value takes_left = b_.apply(
          Op::Or,
          {b_.holds(right - end), b_.apply(Op::And, {b_.holds(middle - 1 - left), in_order})});
      const Dim taken =
          b_.bind(b_.apply(Op::Select, {takes_left, b_.index(left), b_.index(right)}), capacity_);
      for (const loop::Value& array : {keys_, positions_}) {
        b_.write({array, capacity_ - from + out}, load(array, from + taken), {});
      }
      const Dim step = b_.bind(b_.convert(takes_left, DType::I64), 2);
      b_.set(next_left, b_.index(left + step));
      b_.set(next_right, b_.index(right + 1 - step));
    });
  }

  KernelBuilder& b_;
  Value anchor_;
  int64_t axis_;
  Dim length_;
  Dim limit_;
  Dim capacity_;
  loop::Value keys_;
  loop::Value positions_;

  // Variables of the line at hand.
  loop::Value filled_;  ///< How many entries the buffer has.
  loop::Value half_;    ///< Where they start: 0 or `capacity_`.
  loop::Value worst_;   ///< The largest key that may get in.
};

}  // namespace

Dim emit_sort(KernelBuilder& b, Value anchor) { return SortKernel(b, anchor).emit(); }

}  // namespace trivet::cpu
