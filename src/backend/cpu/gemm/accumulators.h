// The innermost loop of every GEMM: a block of sums that stays in registers.
#pragma once

#include <vector>

#include "ir/loop/builder.h"

namespace trivet::cpu {

/// Memory for a tile to fetch into the cache at an even pace, while it multiplies.
struct Lookahead {
  loop::Value start;  ///< Null for none.
  Dim pace;           ///< The elements to advance for each turn of the unrolled loop.
  int requests = 1;   ///< The prefetches to spread over each such advance.
};

/// Where each of a tile's rows starts.
struct TileRows {
  std::vector<loop::Value> starts;
  int64_t interleaved = 1;  ///< As in RowSource. If more than 1, K is whole runs.
};

class Accumulators {
 public:
  /// Steps of K per turn of the loop. More gains nothing, and invites spills.
  static constexpr int unroll = 4;

  /// Starts at zero.
  Accumulators(loop::Builder& b, int rows, int vectors, int lanes);

  /// Leaves the sums at `to`, as rows of `vectors * lanes` floats of any width. Where blocks of the
  /// K came `earlier`, it adds to theirs: a sum that went on from there would round more.
  void store(const loop::Value& to, const Dim& row_stride, const Dim& earlier = 0);

  loop::Value total(int64_t row, int64_t vector);
  std::vector<loop::Value> totals();

  /// Adds the matmuls of `K` floats from each of `rows` with `K` rows of weights.
  /// 16-bit weights are upcast as they are loaded, and then also stored at `upcast`, if given.
  void multiply(const TileRows& rows, const loop::Value& weights, const Dim& depth,
                const Lookahead& lookahead, const loop::Value& widened = {});
  /// The same, but each step of a turn has its own part of K. The hardware then follows
  /// several streams of weights, which come from memory sooner than one.
  void multiply_in_streams(const std::vector<loop::Value>& rows, const loop::Value& weights,
                           const Dim& depth);

 private:
  struct Weights {
    loop::Value start;
    loop::Value widened;
  };

  void step(const std::vector<loop::Value>& rows, const Dim& k, const Weights& weights,
            const Dim& u, int way);
  void add_last_steps(const std::vector<loop::Value>& rows, const Weights& weights,
                      const Dim& depth);
  loop::Value& sum(int way, int64_t row, int64_t vector) {
    return sums_[(int64_t{way} * rows_ + row) * vectors_ + vector];
  }

  loop::Builder& b_;
  int rows_;
  int vectors_;
  int lanes_;
  int ways_;  ///< How many sets of sums take turns along K.
  std::vector<loop::Value> sums_;
};

}  // namespace trivet::cpu
