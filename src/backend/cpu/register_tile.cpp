#include "backend/cpu/register_tile.h"

#include <algorithm>
#include <bit>

namespace trivet::cpu {
namespace {

/// Two FMAs start in each cycle and take four, so fewer sums than this would wait on each other.
constexpr unsigned sums_in_flight = 8;

}  // namespace

TileSums::TileSums(loop::Builder& b, int rows, int vectors, int lanes)
    : b_(b),
      rows_(rows),
      vectors_(vectors),
      lanes_(lanes),
      ways_(std::clamp<int>(std::bit_floor(sums_in_flight / (rows * vectors)), 1, unroll)) {
  const loop::Value zero = b.constant(make_scalar(DType::F32, 0), lanes);
  for (int i = 0; i < ways_ * rows * vectors; ++i) sums_.push_back(b.variable(zero));
}

void TileSums::load(const loop::Value& from) {
  for (int i = 0; i < rows_ * vectors_; ++i)
    b_.set(sums_[i], b_.load(b_.offset(from, i * lanes_), lanes_));
}

void TileSums::store(const loop::Value& to, const Dim& row_stride) {
  for (int i = 0; i < rows_ * vectors_; ++i) {
    loop::Value total = b_.get(sums_[i]);
    for (int way = 1; way < ways_; ++way) {
      total = b_.apply(Op::Add, {total, b_.get(sums_[way * rows_ * vectors_ + i])});
    }
    b_.store(b_.offset(to, i / vectors_ * row_stride + i % vectors_ * lanes_), total);
  }
}

void TileSums::step(const std::vector<loop::Value>& rows, const loop::Value& weights,
                    const loop::Value& widened, const Dim& k, int way) {
  const auto at = [&](int v) { return (k * vectors_ + v) * lanes_; };
  std::vector<loop::Value> columns;
  for (int v = 0; v < vectors_; ++v) {
    columns.push_back(b_.convert(b_.load(b_.offset(weights, at(v)), lanes_), DType::F32));
  }
  for (int r = 0; r < rows_; ++r) {
    const loop::Value x = b_.broadcast(b_.load(b_.offset(rows[r], k), 1), lanes_);
    for (int v = 0; v < vectors_; ++v)
      b_.set(sum(way, r, v), b_.mul_add(x, columns[v], b_.get(sum(way, r, v))));
  }
  // Before the products, these would have LLVM load the rows too early, and spill a sum.
  for (int v = 0; widened && v < vectors_; ++v) b_.store(b_.offset(widened, at(v)), columns[v]);
}

void TileSums::multiply(const std::vector<loop::Value>& rows, const loop::Value& weights,
                        const Dim& depth, const Lookahead& lookahead, const loop::Value& widened) {
  const Dim turns = depth / unroll;
  b_.loop(turns, [&](const Dim& turn) {
    for (int u = 0; u < unroll; ++u) {
      if (lookahead.start && u < lookahead.requests) {
        b_.prefetch(b_.offset(lookahead.start,
                              turn * lookahead.pace + lookahead.pace / lookahead.requests * u));
      }
      step(rows, weights, widened, turn * unroll + u, u % ways_);
    }
  });
  b_.loop(depth % unroll,
          [&](const Dim& u) { step(rows, weights, widened, turns * unroll + u, 0); });
}

}  // namespace trivet::cpu
