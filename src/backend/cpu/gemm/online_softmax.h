// The softmax of attention, a segment of the keys at a time.
//
// Each segment is worked out by itself, and the segments are then merged in their order. A key that
// is not seen adds an exact 0, and a segment with none changes nothing. So a query gives the same
// bits whichever others share its block, and whichever threads take its segments.
#pragma once

#include "backend/cpu/gemm/blocking.h"

namespace trivet::cpu {

/// What some keys come to, for each query of a block: the greatest score, the sum of the weights
/// relative to that, and the values by those weights.
class Partial {
 public:
  static Dim floats(const Dim& rows, const Dim& width) {
    return 2 * queries_per_block + rows * width;
  }

  Partial(loop::Builder& b, const loop::Value& start, const Dim& width)
      : b_(b), start_(start), width_(width) {}

  const loop::Value& start() const { return start_; }
  const Dim& width() const { return width_; }
  loop::Value top(const Dim& row) const { return b_.offset(start_, row); }
  loop::Value sum(const Dim& row) const { return b_.offset(start_, queries_per_block + row); }
  loop::Value mixed(const Dim& row) const { return b_.offset(start_, floats(row, width_)); }

 private:
  loop::Builder& b_;
  loop::Value start_;
  Dim width_;
};

class OnlineSoftmax {
 public:
  /// Gives the scores of a vector of keys, the first of which has this number within the segment.
  using Scores = std::function<loop::Value(const Dim& first, const Lanes&)>;

  /// A segment has at most `most_keys`.
  OnlineSoftmax(KernelBuilder& b, int lanes, const Dim& most_keys);

  /// Leaves the scores of `count` keys in `row`, up to a whole vector, and the greatest at `top`.
  void find_top(const Scores& scores, const Dim& count, const loop::Value& row,
                const loop::Value& top);
  /// Replaces them by their weights as `type`, and leaves the sum of those at `sum`.
  void weigh(const Dim& count, const loop::Value& row, DType type, const loop::Value& top,
             const loop::Value& sum);

  /// Makes it that of no keys.
  void clear(const Partial& all, const Dim& rows);
  /// Takes so many `rows` of `next`, from the `first` on. Its others may hold anything.
  void merge(const Partial& all, const Partial& next, const Dim& first, const Dim& rows);

 private:
  /// Calls `body` with the first key and the lanes of vectors that cover `vectors` registers.
  void for_registers(const Dim& vectors, const std::function<void(const Dim&, int)>& body);
  /// Takes the registers of `x` into `total` in their order.
  void fold_into(const loop::Value& total, const loop::Value& x,
                 const std::function<loop::Value(const loop::Value&, const loop::Value&)>& combine);
  /// Which lanes of a register are from `first` up to `end`.
  loop::Value are_within(const Dim& first, const Dim& end);
  loop::Value greater(const loop::Value& a, const loop::Value& x);
  loop::Value number(double value, int lanes);
  loop::Value exp_of_difference(const loop::Value& x, const loop::Value& top);

  KernelBuilder& b_;
  int lanes_;
  Dim most_vectors_;
  loop::Value factors_;
};

/// Ends the row `at` of the `attention` primitive: divides the `mixed` values by the `sum` of their
/// weights, and runs the epilogue.
void store_attended(KernelBuilder& b, Value attention, const Dims& at, const loop::Value& mixed,
                    const loop::Value& sum, int lanes);

}  // namespace trivet::cpu
