#include "backend/cpu/gemm/accumulators.h"

#include <algorithm>
#include <bit>

#include "target/target.h"

namespace trivet::cpu {
namespace {

/// Two FMAs start in each cycle and take four, so fewer sums than this would wait on each other.
constexpr unsigned sums_in_flight = 8;

/// A pointer that moves with a loop. One that starts null stays so.
class Cursor {
 public:
  Cursor(loop::Builder& b, const loop::Value& start)
      : b_(b), variable_(start ? b.variable(start) : start) {}

  /// Returns where it was.
  loop::Value advance(const Dim& elements) {
    if (!variable_) return {};
    const loop::Value here = b_.get(variable_);
    b_.set(variable_, b_.offset(here, elements));
    return here;
  }

 private:
  loop::Builder& b_;
  loop::Value variable_;
};

/// A loop of a few turns, which is written out if their number is known.
void unrolled(loop::Builder& b, const Dim& count, const loop::Builder::LoopBody& body) {
  if (!count.is_constant()) return b.loop(count, body);
  for (int64_t i = 0; i < count.value(); ++i) body(i);
}

}  // namespace

Accumulators::Accumulators(loop::Builder& b, int rows, int vectors, int lanes)
    : b_(b),
      rows_(rows),
      vectors_(vectors),
      lanes_(lanes),
      ways_(std::clamp<int>(std::bit_floor(sums_in_flight / (rows * vectors)), 1, unroll)) {
  // LLVM would rather spill the sums than the constants that it has hoisted out of the epilogue.
  b.settle({});
  const loop::Value zero = b.constant(make_scalar(DType::F32, 0), lanes);
  for (int i = 0; i < ways_ * rows * vectors; ++i) sums_.push_back(b.variable(zero));
}

loop::Value Accumulators::total(int64_t row, int64_t vector) {
  loop::Value total = b_.get(sum(0, row, vector));
  for (int way = 1; way < ways_; ++way)
    total = b_.apply(Op::Add, {total, b_.get(sum(way, row, vector))});
  return total;
}

std::vector<loop::Value> Accumulators::totals() {
  std::vector<loop::Value> all;
  for (int i = 0; i < rows_ * vectors_; ++i) all.push_back(total(i / vectors_, i % vectors_));
  return all;
}

void Accumulators::store(const loop::Value& to, const Dim& row_stride, const Dim& earlier) {
  const auto store_all = [&](bool adds) {
    for (int r = 0; r < rows_; ++r) {
      for (int v = 0; v < vectors_; ++v) {
        const loop::Value at = b_.offset(to, r * row_stride + v * lanes_);
        const loop::Value block = b_.convert(total(r, v), to.type.element);
        b_.store(at, adds ? b_.apply(Op::Add, {block, b_.load(at, lanes_)}) : block);
      }
    }
  };
  b_.when_holds(earlier - 1, [&] { store_all(true); }, [&] { store_all(false); });
}

/// Step `k` of the rows, and step `u` from `weights` on.
void Accumulators::step(const std::vector<loop::Value>& rows, const Dim& k, const Weights& weights,
                        const Dim& u, int way) {
  std::vector<loop::Value> columns;
  for (int v = 0; v < vectors_; ++v) {
    const Dim at = (u * vectors_ + v) * lanes_;
    columns.push_back(b_.convert(b_.load(b_.offset(weights.start, at), lanes_), DType::F32));
    if (weights.widened) b_.store(b_.offset(weights.widened, at), columns.back());
  }
  for (int r = 0; r < rows_; ++r) {
    const loop::Value x = b_.broadcast(b_.load(b_.offset(rows[r], k), 1), lanes_);
    for (int v = 0; v < vectors_; ++v)
      b_.set(sum(way, r, v), b_.mul_add(x, columns[v], b_.get(sum(way, r, v))));
  }
  // Left to itself, LLVM loads the next steps' operands early, and spills to make room for them.
  std::vector<loop::Value> sums;
  for (const loop::Value& variable : sums_) sums.push_back(b_.get(variable));
  b_.settle(std::move(sums));
}

// Where two threads share a core, each instruction beside the loads and the FMAs costs over 1% of
// the time. So the counter indexes the rows as it is, and each other pointer takes one addition.
void Accumulators::multiply(const TileRows& rows, const loop::Value& weights, const Dim& depth,
                            const Lookahead& lookahead, const loop::Value& widened) {
  Cursor from(b_, weights);
  Cursor to(b_, widened);
  Cursor ahead(b_, lookahead.start);
  const int steps = rows.interleaved > 1 ? packed_run : unroll;
  const int64_t advance = int64_t{steps} * vectors_ * lanes_;
  const Dim whole = depth / steps * steps;
  b_.loop_by(steps * rows.interleaved, whole * rows.interleaved, [&](const Dim& k) {
    const Weights here{from.advance(advance), to.advance(advance)};
    const loop::Value wanted = ahead.advance(lookahead.pace * (steps / unroll));
    for (int u = 0; u < steps; ++u) {
      for (int i = u % unroll; wanted && i < lookahead.requests; i += unroll) {
        const Dim share = i * (lookahead.pace / lookahead.requests);
        b_.prefetch(b_.offset(wanted, u / unroll * lookahead.pace + share));
      }
      step(rows.starts, k + u, here, u, u % ways_);
    }
  });
  if (rows.interleaved == 1) add_last_steps(rows.starts, {weights, widened}, depth);
}

void Accumulators::multiply_in_streams(const std::vector<loop::Value>& rows,
                                       const loop::Value& weights, const Dim& depth) {
  const Dim part = depth / unroll;
  b_.loop(part, [&](const Dim& k) {
    for (int u = 0; u < unroll; ++u) step(rows, k + u * part, {weights}, k + u * part, u % ways_);
  });
  add_last_steps(rows, {weights}, depth);
}

/// Those that do not fill a turn.
void Accumulators::add_last_steps(const std::vector<loop::Value>& rows, const Weights& weights,
                                  const Dim& depth) {
  const Dim whole = depth / unroll * unroll;
  unrolled(b_, depth % unroll, [&](const Dim& u) { step(rows, whole + u, weights, whole + u, 0); });
}

}  // namespace trivet::cpu
