// The innermost loop of every GEMM: a microkernel's walk along K.
#pragma once

#include <functional>
#include <vector>

#include "backend/cpu/gemm/microkernel.h"
#include "backend/kernel_builder.h"

namespace trivet::cpu {

/// Memory for a tile to fetch into the cache at an even pace, while it multiplies.
struct Lookahead {
  loop::Value start;     ///< Null for none.
  Dim pace;              ///< The elements to advance for each turn of the unrolled loop.
  int requests = 1;      ///< The prefetches to spread over each such advance.
  bool streams = false;  ///< Whether one tile reads it, and soon.
};

/// Where each of a tile's rows of A starts.
struct AOperand {
  /// The same, from so many elements on.
  AOperand from(loop::Builder& b, const Dim& elements) const;

  std::vector<loop::Value> rows;
  int64_t interleaved = 1;  ///< As in ALoader. If more than 1, K is whole runs.
  /// If set, it lists the steps of the rows to take, as `ordered_matmul` has them.
  loop::Value order;
  loop::Value step_offsets;  ///< See ALoader.
};

/// How a tile reads a panel of B.
struct BOperand {
  using Pointers = std::vector<loop::Value>;

  /// The same, from so many elements on.
  BOperand from(loop::Builder& b, const Dim& elements) const;

  Pointers pointers;  ///< They move along K together.
  int64_t pitch;      ///< How far, for each of the microkernel's steps.
  /// Gives one vector of the microkernel's type, of the `step` from where those are.
  std::function<loop::Value(const Pointers&, const Dim& step, int vector)> load;
};

/// How far a tile that is alone fetches ahead of itself, to hide the way from memory.
inline constexpr int64_t bytes_ahead = 6144;

/// Fetches so many elements from `start` on for each step of K.
Lookahead streaming(const loop::Value& start, int64_t per_step);
/// Fetches all of `operand` itself, `bytes_ahead` of the tile.
Lookahead reading_ahead(loop::Builder& b, const BOperand& operand);

class Accumulators {
 public:
  /// Steps of K per turn of the loop. More gains nothing, and invites spills.
  static constexpr int unroll = 4;

  /// A tile has at most the microkernel's MR `rows`. They start at zero.
  Accumulators(KernelBuilder& b, const Microkernel& microkernel, int rows);

  /// Whether a sum may be taken in several parts.
  static bool may_split(const KernelBuilder& b, const Microkernel& microkernel) {
    if (microkernel.type.pair != nullptr) return false;
    return !b.numerics().batch_invariant || !is_float(microkernel.type.accumulator);
  }

  /// Leaves the sums at `to`, as rows of NR numbers of any width. Where blocks of K came `earlier`,
  /// it adds to theirs: a sum that went on from there would round more.
  void store(const loop::Value& to, const Dim& row_stride, const Dim& earlier = 0);

  loop::Value total(int64_t row, int64_t vector);
  /// Those of `count` columns, which are a power of two of whole vectors.
  loop::Value totals(int64_t row, int64_t column, int count);
  std::vector<loop::Value> totals();

  /// Adds the products of `k` elements of each row of A with as many rows of B.
  void multiply(const AOperand& a, const BOperand& b, const Dim& k, Lookahead lookahead = {});
  /// The same, but each step of a turn has its own part of K. The hardware then follows several
  /// streams of weights, which come from memory sooner than one.
  void multiply_in_streams(const AOperand& a, const BOperand& b, const Dim& k);

 private:
  void step(const AOperand& a, const Dim& k, const BOperand& b, const Dim& u, int place);
  void park();
  void unpark();
  std::vector<loop::Value> columns_of(const BOperand& b, const Dim& u) const;
  void add_pair(const AOperand& a, const Dim& k, const BOperand& b, const Dim& u);
  void add_streak(const AOperand& a, const BOperand& b, const Dim& first, int place);
  void add_last_steps(const AOperand& a, const BOperand& b, const Dim& k, int per_turn);
  std::span<const loop::Value> variables_of(int way) const {
    const size_t count = static_cast<size_t>(rows_) * microkernel_.vectors;
    return std::span(variables_).subspan(way * count, count);
  }

  loop::Builder& b_;
  const Microkernel& microkernel_;
  int rows_;
  int ways_;  ///< How many sets of accumulators take turns along K.
  std::vector<loop::Value> variables_;
  std::vector<loop::Value> streak_sums_;
  /// In streaks of several steps, those sums fill the registers, and the accumulators wait here.
  loop::Value parked_;
};

}  // namespace trivet::cpu
