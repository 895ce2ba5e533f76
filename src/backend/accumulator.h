// Long sums. A float32 that takes a million terms in turn drifts by percents, since each term loses
// its low bits to the total. So terms are summed in blocks, and the blocks in float64.
#pragma once

#include <optional>

#include "ir/loop/builder.h"

namespace trivet {

/// The type in which a reduction by `op` keeps a total of any length.
DType total_type(Op op, DType element);

/// A window of up to 32x32 is one block, since counting its taps would cost as much as adding them.
inline constexpr int64_t taps_per_block = 1024;

/// Counts the passes through one place of a kernel, whatever loops are around it.
class Countdown {
 public:
  Countdown(loop::Builder& b, int64_t period);

  /// Runs `body` on every `period`-th pass.
  void tick(const loop::Builder::Body& body) const;

 private:
  loop::Builder& b_;
  loop::Value period_;
  loop::Value left_;
};

/// The running total of a reduction, lane by lane.
class Accumulator {
 public:
  struct Options {
    int64_t block = 64;  ///< Terms. Their sum is then within 1e-6, even if all round the same way.
    int folded_lanes = 0;  ///< If given, `total` folds the lanes until so many are left.
  };

  /// Each lane gets about `terms` terms.
  Accumulator(loop::Builder& b, Op op, const loop::Type& type, const Dim& terms)
      : Accumulator(b, op, type, terms, {}) {}
  Accumulator(loop::Builder& b, Op op, const loop::Type& type, const Dim& terms, Options options);

  void add(const loop::Value& x) const;
  /// Adds a vector of a quarter of the lanes: to the first quarter, the next time to the second,
  /// and so on. `total` then gives the bits that one whole vector of those, and of zeros, would
  /// have. It counts toward a block only if `is_a_term`.
  void add_quarter(const loop::Value& x, bool is_a_term) const;
  void add_product(const loop::Value& x, const loop::Value& y) const;
  loop::Value total() const;

 private:
  void advance(const loop::Value& sum) const;
  loop::Value folded_block() const;

  loop::Builder& b_;
  Op op_;
  int folded_lanes_;
  loop::Value block_;
  loop::Value earlier_blocks_;          ///< Null where all terms are one block.
  std::optional<Countdown> countdown_;  ///< Likewise.
};

}  // namespace trivet
