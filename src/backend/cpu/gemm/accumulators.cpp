#include "backend/cpu/gemm/accumulators.h"

#include <algorithm>
#include <bit>

#include "ir/primitives/paired_matmul.h"
#include "schedule/group.h"

namespace trivet::cpu {
namespace {

/// Two multiply-adds start in each cycle and take four, so fewer accumulators would wait on each
/// other.
constexpr unsigned accumulators_in_flight = 8;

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

/// Without a dot product, a large tile's step is so long that unrolling it only adds code.
bool has_long_steps(const MicrokernelType& type, size_t accumulators) {
  return (type.has_streaks || type.a == DType::I16) && accumulators >= 20;
}

/// A loop of a few turns, which is written out if their number is known.
void unrolled(loop::Builder& b, const Dim& count, const loop::Builder::LoopBody& body) {
  if (!count.is_constant()) return b.loop(count, body);
  for (int64_t i = 0; i < count.value(); ++i) body(i);
}

}  // namespace

AOperand AOperand::from(loop::Builder& b, const Dim& elements) const {
  AOperand moved = *this;
  for (loop::Value& row : moved.rows) row = b.offset(row, elements);
  return moved;
}

BOperand BOperand::from(loop::Builder& b, const Dim& elements) const {
  BOperand moved = *this;
  for (loop::Value& pointer : moved.pointers) pointer = b.offset(pointer, elements);
  return moved;
}

Lookahead streaming(const loop::Value& start, int64_t per_step) {
  const int64_t pace = per_step * Accumulators::unroll;
  return {start, pace, static_cast<int>(ceil_div(pace, per_line(start.type.element))), true};
}

Lookahead reading_ahead(loop::Builder& b, const BOperand& operand) {
  const loop::Value& start = operand.pointers[0];
  const int64_t distance = bytes_ahead / cache_line * per_line(start.type.element);
  return streaming(b.offset(start, distance), operand.pitch);
}

Accumulators::Accumulators(KernelBuilder& b, const Microkernel& microkernel, int rows)
    : b_(b),
      microkernel_(microkernel),
      rows_(rows),
      ways_(std::clamp<int>(
          std::bit_floor(accumulators_in_flight / (rows * microkernel.vectors)), 1,
          may_split(b, microkernel) && !microkernel.type.has_streaks ? unroll : 1)) {
  // LLVM would rather spill these than the constants that it has hoisted out of the epilogue.
  b.settle({});
  const loop::Value zero =
      b.constant(make_scalar(microkernel.type.accumulator, 0), microkernel.lanes);
  for (int i = 0; i < ways_ * rows * microkernel.vectors; ++i)
    variables_.push_back(b.variable(zero));
  while (microkernel.type.has_streaks && streak_sums_.size() < variables_.size())
    streak_sums_.push_back(
        b.variable(b.constant(make_integer(DType::I16, 0), 2 * microkernel.lanes)));
  if (microkernel.streak == 1) return;
  parked_ = b.scratch(microkernel.type.accumulator, std::ssize(variables_) * microkernel.lanes);
  park();
}

void Accumulators::park() {
  for (int64_t i = 0; const loop::Value& variable : variables_)
    b_.store(b_.offset(parked_, i++ * microkernel_.lanes), b_.get(variable));
}

void Accumulators::unpark() {
  for (int64_t i = 0; const loop::Value& variable : variables_)
    b_.set(variable, b_.load(b_.offset(parked_, i++ * microkernel_.lanes), microkernel_.lanes));
}

loop::Value Accumulators::total(int64_t row, int64_t vector) {
  const int64_t place = row * microkernel_.vectors + vector;
  if (parked_) return b_.load(b_.offset(parked_, place * microkernel_.lanes), microkernel_.lanes);
  loop::Value total = b_.get(variables_of(0)[place]);
  for (int way = 1; way < ways_; ++way)
    total = b_.apply(Op::Add, {total, b_.get(variables_of(way)[place])});
  return total;
}

loop::Value Accumulators::totals(int64_t row, int64_t column, int count) {
  if (count == microkernel_.lanes) return total(row, column / count);
  const loop::Value low = totals(row, column, count / 2);
  return b_.join_lanes(low, totals(row, column + count / 2, count / 2));
}

std::vector<loop::Value> Accumulators::totals() {
  std::vector<loop::Value> all;
  for (int r = 0; r < rows_; ++r) {
    for (int v = 0; v < microkernel_.vectors; ++v) all.push_back(total(r, v));
  }
  return all;
}

void Accumulators::store(const loop::Value& to, const Dim& row_stride, const Dim& earlier) {
  const int lanes = microkernel_.lanes;
  const auto store_all = [&](bool adds) {
    for (int r = 0; r < rows_; ++r) {
      for (int v = 0; v < microkernel_.vectors; ++v) {
        const loop::Value at = b_.offset(to, r * row_stride + v * lanes);
        const loop::Value block = b_.convert(total(r, v), to.type.element);
        b_.store(at, adds ? b_.apply(Op::Add, {block, b_.load(at, lanes)}) : block);
      }
    }
  };
  b_.when_holds(earlier - 1, [&] { store_all(true); }, [&] { store_all(false); });
}

std::vector<loop::Value> Accumulators::columns_of(const BOperand& b, const Dim& u) const {
  std::vector<loop::Value> columns;
  for (int v = 0; v < microkernel_.vectors; ++v) columns.push_back(b.load(b.pointers, u, v));
  return columns;
}

/// The step that starts at element `k` of the rows, is step `u` from where `b` points, and has this
/// `place` in its turn.
void Accumulators::step(const AOperand& a, const Dim& k, const BOperand& b, const Dim& u,
                        int place) {
  const int kr = microkernel_.type.kr;
  const std::vector<loop::Value> columns = columns_of(b, u);
  const auto entry = [&](const loop::Value& table, const Dim& i, int64_t extent) {
    return b_.bind(b_.convert(b_.load(b_.offset(table, i), 1), DType::I64), extent);
  };
  Dim at = k;
  if (a.order) {
    const Dim number = entry(a.order, k / kr, INT16_MAX);
    at = a.step_offsets ? entry(a.step_offsets, number, max_dim) : kr * number;
  }
  const bool ends_streak = (place + 1) % microkernel_.streak == 0;
  if (ends_streak && parked_) unpark();
  microkernel_.type.step(b_, {microkernel_.type, a.rows, at, columns, variables_of(place % ways_),
                              microkernel_.lanes, streak_sums_, ends_streak});
  if (ends_streak && parked_) return park();
  // Left to itself, LLVM loads the next steps' operands early, and spills to make room for them.
  std::vector<loop::Value> values;
  for (const loop::Value& variable : ends_streak ? variables_ : streak_sums_)
    values.push_back(b_.get(variable));
  b_.settle(std::move(values));
}

/// That step and the next.
void Accumulators::add_pair(const AOperand& a, const Dim& k, const BOperand& b, const Dim& u) {
  microkernel_.type.pair(
      b_, {microkernel_.type, a.rows, k, columns_of(b, u), variables_, microkernel_.lanes},
      columns_of(b, u + 1));
}

/// From step `first` on.
void Accumulators::add_streak(const AOperand& a, const BOperand& b, const Dim& first, int place) {
  for (int u = 0; u < microkernel_.streak; ++u)
    step(a, (first + u) * microkernel_.type.kr, b, first + u, place * microkernel_.streak + u);
}

// Where two threads share a core, each instruction beside the loads and the multiply-adds costs
// over 1% of the time. So the counter indexes the rows as it is, and each other pointer takes one
// addition.
void Accumulators::multiply(const AOperand& a, const BOperand& b, const Dim& k,
                            Lookahead lookahead) {
  const int period = has_long_steps(microkernel_.type, variables_.size()) ? unroll / 2 : unroll;
  lookahead.pace = ceil_div(lookahead.pace, unroll / period);
  lookahead.requests = ceil_div(lookahead.requests, unroll / period);
  std::vector<Cursor> cursors;
  for (const loop::Value& pointer : b.pointers) cursors.emplace_back(b_, pointer);
  Cursor ahead(b_, lookahead.start);
  const int64_t kr = microkernel_.type.kr;
  const int steps = a.interleaved > 1 ? interleaved_run : std::max(period, microkernel_.streak);
  const int64_t turn = steps * kr;
  const int per_step = ceil_div(lookahead.requests, period);
  b_.loop_by(turn * a.interleaved, k / turn * turn * a.interleaved, [&](const Dim& first) {
    BOperand here{{}, b.pitch, b.load};
    for (Cursor& cursor : cursors) here.pointers.push_back(cursor.advance(steps * b.pitch));
    const loop::Value wanted = ahead.advance(lookahead.pace * (steps / period));
    for (int u = 0; u < steps; ++u) {
      const int before = u % period * per_step;
      for (int i = before; wanted && i < std::min(before + per_step, lookahead.requests); ++i) {
        const Dim share = i * (lookahead.pace / lookahead.requests);
        const loop::Value line = b_.offset(wanted, u / period * lookahead.pace + share);
        lookahead.streams ? b_.stream(line) : b_.prefetch(line);
      }
      if (microkernel_.type.pair == nullptr || u % steps_per_pair >= 2)
        step(a, first + u * kr, here, u, u);
      else if (u % steps_per_pair == 0)
        add_pair(a, first + u, here, u);
    }
  });
  if (a.interleaved == 1) add_last_steps(a, b, k, steps);
}

void Accumulators::multiply_in_streams(const AOperand& a, const BOperand& b, const Dim& k) {
  const int streak = microkernel_.streak;
  const Dim part = k / microkernel_.type.kr / streak / unroll;
  b_.loop(part, [&](const Dim& i) {
    for (int u = 0; u < unroll; ++u) add_streak(a, b, (i + u * part) * streak, u);
  });
  add_last_steps(a, b, k, unroll * streak);
}

/// Those that do not fill a turn.
void Accumulators::add_last_steps(const AOperand& a, const BOperand& b, const Dim& k,
                                  int per_turn) {
  const int streak = microkernel_.streak;
  if (streak == per_turn) return;
  const Dim steps = k / microkernel_.type.kr;
  unrolled(b_, steps % per_turn / streak,
           [&](const Dim& u) { add_streak(a, b, steps / per_turn * per_turn + u * streak, 0); });
}

}  // namespace trivet::cpu
