// A block takes one line, and merge-sorts its keys and their positions. In each pass, every entry
// finds its place in the merged run by a binary search in the other run.
#include <bit>

#include "backend/cuda/codegen/intrinsics.h"
#include "backend/cuda/kernels/templates.h"
#include "backend/cuda/kernels/threads.h"
#include "backend/evaluator.h"
#include "backend/sort_key.h"
#include "ir/expr/shape.h"
#include "ir/primitives/attributes.h"
#include "passes/analysis/estimates.h"
#include "support/memory.h"

namespace trivet::cuda {
namespace {

constexpr int64_t largest_block = 1024;
/// Two copies of so many keys and positions take 32 KiB.
constexpr int64_t most_shared_entries = 1024;

class SortKernel {
 public:
  SortKernel(KernelBuilder& b, Value anchor)
      : b_(b),
        anchor_(anchor),
        axis_(anchor->as<attr::Sort>().axis),
        length_(anchor.dim(axis_)),
        threads_(static_cast<int>(
            std::min(round_up(estimate(length_, small_block), warp_size), largest_block))) {}

  Dim emit() {
    Dims lines = anchor_.shape();
    lines[axis_] = 1;
    const Dim line = b_.task(product(lines));
    for (loop::Value* array : {&keys_, &positions_}) {
      *array =
          proves_le(length_, most_shared_entries)
              ? b_.shared(DType::I64, 2 * length_.range().max)
              : b_.offset(b_.scratch(DType::I64, 2 * length_ * product(lines)), 2 * length_ * line);
    }
    Dims index = unflatten(line, lines);
    for_entries([&](const Dim& position) {
      index[axis_] = position;
      b_.write({keys_, position}, sort_key(b_, anchor_, index), {});
      b_.write({positions_, position}, b_.index(position), {});
    });
    const Dim sorted = sort();
    for_entries(
        [&](const Dim& place) { store_place(index, load(positions_, sorted + place), place); });
    return product(lines);
  }

 private:
  void for_entries(const loop::Builder::LoopBody& body) {
    for_strided(b_, b_.thread(threads_), threads_, length_, body);
    barrier(b_);
  }

  /// The value of a variable that counts entries.
  Dim current(const loop::Value& variable) { return b_.bind(b_.get(variable), length_ + 1); }
  loop::Value load(const loop::Value& array, const Dim& at) { return b_.read({array, at}, {}); }

  /// Each pass merges from one half of the arrays into the other. Gives the start of the last.
  Dim sort() {
    b_.comment("Merge sorted runs, which double in each pass.");
    const loop::Value run = b_.variable(b_.index(1));
    const loop::Value half = b_.variable(b_.index(0));
    const auto most = static_cast<uint64_t>(std::min(length_.range().max, max_dim));
    const auto passes = static_cast<int64_t>(std::bit_width(most - 1));
    b_.loop(passes, [&](const Dim& pass) {
      b_.when(b_.apply(Op::Less, {b_.get(run), b_.index(length_)}), [&] {
        const Dim width = current(run);
        const Dim from = current(half);
        for_entries([&](const Dim& entry) { merge(from, entry, width, pass + 1, passes); });
        b_.set(half, b_.index(length_ - from));
        b_.set(run, b_.index(2 * width));
      });
    });
    return current(half);
  }

  /// Moves one entry. A search of a run of `width` takes `steps`.
  void merge(const Dim& from, const Dim& entry, const Dim& width, const Dim& steps,
             int64_t most_steps) {
    const Dim is_right = b_.let(entry / width % 2, 2);
    const Dim within = b_.let(entry % width, length_);
    const Dim pair = b_.let(entry - within - is_right * width, length_);
    const Dim other = b_.let(min(pair + (1 - is_right) * width, length_), length_ + 1);
    const loop::Value key = load(keys_, from + entry);
    const loop::Value low = b_.variable(b_.index(other));
    const loop::Value high = b_.variable(b_.index(min(other + width, length_)));
    b_.loop(0, steps, most_steps, [&](const Dim&) {
      b_.when(b_.apply(Op::Less, {b_.get(low), b_.get(high)}), [&] {
        const Dim middle = b_.let((current(low) + current(high)) / 2, length_);
        const loop::Value found = load(keys_, from + middle);
        // Of equal keys, the left run's come first.
        const loop::Value is_before =
            b_.apply(Op::Select, {b_.holds(is_right - 1), b_.apply(Op::LessEqual, {found, key}),
                                  b_.apply(Op::Less, {found, key})});
        b_.when(
            is_before, [&] { b_.set(low, b_.index(middle + 1)); },
            [&] { b_.set(high, b_.index(middle)); });
      });
    });
    const Dim to = length_ - from + pair + within + current(low) - other;
    b_.write({keys_, to}, key, {});
    b_.write({positions_, to}, load(positions_, from + entry), {});
  }

  void store_place(Dims index, const loop::Value& position, const Dim& place) {
    // A thread that met a bad index has left, and what it should have written may be anything.
    const loop::Value is_valid = b_.apply(
        Op::Less, {b_.convert(position, DType::U64), b_.convert(b_.index(length_), DType::U64)});
    b_.when(is_valid, [&] {
      index[axis_] = b_.bind(position, length_);
      Evaluator evaluator(b_, {});
      evaluator.provide(anchor_, b_.index(min(place, anchor_->as<attr::Sort>().limit)));
      evaluator.store_result(index);
    });
  }

  KernelBuilder& b_;
  Value anchor_;
  int64_t axis_;
  Dim length_;
  int threads_;
  loop::Value keys_;
  loop::Value positions_;
};

}  // namespace

Dim emit_sort(KernelBuilder& b, Value anchor) { return SortKernel(b, anchor).emit(); }

}  // namespace trivet::cuda
