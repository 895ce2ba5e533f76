// A softmax over rows that come a tile of keys at a time. Each row has the greatest score so far,
// its top, and the sum of its weights, which are e to the power of a score less that top. Where the
// top rises, all that has been added up is scaled down to match.
#pragma once

#include "backend/cuda/gemm/accumulators.h"

namespace trivet::cuda {

/// A row's top and sum, and some of its weighted values.
struct Partial {
  loop::Value top;
  loop::Value sum;
  loop::Value mixed;
};

/// Whether weights are rounded to 16 bits, which hides the error of the hardware's exp.
enum class Weights : uint8_t { Exact, Rounded };

/// That of no keys.
Partial empty_partial(KernelBuilder& b, int lanes);

/// Joins those of different keys.
Partial merge(KernelBuilder& b, const std::vector<Partial>& parts, Weights kind);

/// Its scores and weights lie in fragments, as `Accumulators` has them.
class OnlineSoftmax {
 public:
  OnlineSoftmax(KernelBuilder& b, size_t row_fragments, Weights kind);

  /// Turns the scores of a fragment's rows into weights, and scales those rows of `mixed`.
  void weigh(size_t row, std::vector<loop::Value>& scores, Accumulators& mixed);

  /// Two lanes each: for a fragment's upper row, and for its lower one.
  loop::Value tops(size_t row) { return b_.get(tops_[row]); }
  loop::Value sums(size_t row);

 private:
  loop::Value by_row(Op op, const std::vector<loop::Value>& fragments);

  KernelBuilder& b_;
  Weights kind_;
  std::vector<loop::Value> tops_;
  std::vector<loop::Value> sums_;  ///< Of this thread's keys alone.
};

}  // namespace trivet::cuda
