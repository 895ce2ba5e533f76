#include "backend/cpu/gemm/online_softmax.h"

#include <limits>

#include "backend/evaluator.h"
#include "backend/math.h"
#include "backend/seen_keys.h"
#include "ir/expr/shape.h"

namespace trivet::cpu {
namespace {

/// The top of a row that has only minus infinity. Its weights are then zeros, and not NaNs.
constexpr double lowest = std::numeric_limits<float>::lowest();

}  // namespace

OnlineSoftmax::OnlineSoftmax(KernelBuilder& b, int lanes, const Dim& most_keys)
    : b_(b),
      lanes_(lanes),
      most_vectors_(ceil_div(most_keys, lanes)),
      factors_(b.scratch(DType::F32, 2 * queries_per_block)) {}

loop::Value OnlineSoftmax::number(double value, int lanes) {
  return b_.constant(make_scalar(DType::F32, value), lanes);
}

/// It is one instruction, since it drops a NaN in `x`. That comes back as the weight.
loop::Value OnlineSoftmax::greater(const loop::Value& a, const loop::Value& x) {
  return b_.apply(Op::Select, {b_.apply(Op::Less, {a, x}), x, a});
}

loop::Value OnlineSoftmax::exp_of_difference(const loop::Value& x, const loop::Value& top) {
  return apply_math(b_, Op::Exp, {b_.apply(Op::Sub, {x, top})});
}

loop::Value OnlineSoftmax::are_within(const Dim& first, const Dim& end) {
  const auto narrow = [&](const Dim& d) { return b_.convert(b_.index(d), DType::I32); };
  const loop::Value lanes = narrow(b_.lane(lanes_));
  return b_.apply(Op::And, {b_.apply(Op::LessEqual, {narrow(first), lanes}),
                            b_.apply(Op::Less, {lanes, narrow(end)})});
}

void OnlineSoftmax::for_registers(const Dim& vectors,
                                  const std::function<void(const Dim&, int)>& body) {
  constexpr int together = registers_per_long_vector;
  const Dim runs = vectors / together;
  b_.loop(0, runs, most_vectors_ / together,
          [&](const Dim& run) { body(run * together * lanes_, together * lanes_); });
  b_.loop(runs * together, vectors, most_vectors_,
          [&](const Dim& vector) { body(vector * lanes_, lanes_); });
}

void OnlineSoftmax::fold_into(
    const loop::Value& total, const loop::Value& x,
    const std::function<loop::Value(const loop::Value&, const loop::Value&)>& combine) {
  for (int first = 0; first < x.type.lanes; first += lanes_)
    b_.set(total,
           combine(b_.get(total), x.type.lanes == lanes_ ? x : b_.extract(x, first, lanes_)));
}

void OnlineSoftmax::find_top(const Scores& scores, const Dim& count, const loop::Value& row,
                             const loop::Value& top) {
  const loop::Value tops = b_.variable(number(lowest, lanes_));
  const auto take = [&](const Dim& first, const Lanes& lanes) {
    loop::Value x = b_.broadcast(scores(first, lanes), lanes.count);
    if (lanes.mask)
      x = b_.apply(Op::Select, {lanes.mask, x, b_.constant(identity(Op::Max, DType::F32))});
    b_.store(b_.offset(row, first), x);
    fold_into(tops, x, std::bind_front(&OnlineSoftmax::greater, this));
  };
  for_registers(count / lanes_, [&](const Dim& first, int lanes) { take(first, {lanes}); });
  b_.when_holds(count % lanes_ - 1, [&] {
    take(b_.let(count / lanes_, most_vectors_) * lanes_,
         {lanes_, b_.holds(count % lanes_ - 1 - b_.lane(lanes_))});
  });
  loop::Value x = b_.get(tops);
  for (int half = lanes_ / 2; half >= 1; half /= 2)
    x = greater(b_.extract(x, 0, half), b_.extract(x, half, half));
  b_.store(top, x);
}

void OnlineSoftmax::weigh(const Dim& count, const loop::Value& row, DType type,
                          const loop::Value& top, const loop::Value& sum) {
  const loop::Value sums = b_.variable(number(0, lanes_));
  const loop::Value shift = b_.load(top, 1);
  for_registers(ceil_div(count, lanes_), [&](const Dim& first, int lanes) {
    const loop::Value weights = exp_of_difference(b_.load(b_.offset(row, first), lanes), shift);
    b_.store(b_.offset(b_.bitcast(row, type), first), b_.convert(weights, type));
    fold_into(sums, weights, [&](const loop::Value& a, const loop::Value& x) {
      return b_.apply(Op::Add, {a, x});
    });
  });
  b_.store(sum, b_.fold_lanes(Op::Add, b_.get(sums)));
}

void OnlineSoftmax::clear(const Partial& all, const Dim& rows) {
  for (int64_t row = 0; row < queries_per_block; row += lanes_) {
    b_.store(all.top(row), number(lowest, lanes_));
    b_.store(all.sum(row), number(0, lanes_));
  }
  b_.loop(rows * (all.width() / lanes_), [&](const Dim& vector) {
    b_.store(b_.offset(all.mixed(0), vector * lanes_), number(0, lanes_));
  });
}

void OnlineSoftmax::merge(const Partial& all, const Partial& next, const Dim& first,
                          const Dim& rows) {
  const auto add = [&](const loop::Value& to, const loop::Value& keep, const loop::Value& x,
                       const loop::Value& take) {
    const loop::Value kept = b_.apply(Op::Mul, {b_.load(to, lanes_), keep});
    b_.store(to, b_.mul_add(x, take, kept));
  };
  const Dim end = first + rows;
  b_.loop(
      first / lanes_, ceil_div(end, lanes_), queries_per_block / lanes_, [&](const Dim& vector) {
        const Dim row = vector * lanes_;
        // The other rows are taken as those of no keys, which change nothing.
        const loop::Value is_taken = are_within(first - row, end - row);
        const auto taken = [&](const loop::Value& from, double otherwise) {
          return b_.apply(Op::Select, {is_taken, b_.load(from, lanes_), number(otherwise, lanes_)});
        };
        const loop::Value earlier = b_.load(all.top(row), lanes_);
        const loop::Value later = taken(next.top(row), lowest);
        const loop::Value top = greater(earlier, later);
        const loop::Value keep = exp_of_difference(earlier, top);
        const loop::Value take = exp_of_difference(later, top);
        b_.store(all.top(row), top);
        b_.store(b_.offset(factors_, row), keep);
        b_.store(b_.offset(factors_, queries_per_block + row), take);
        add(all.sum(row), keep, taken(next.sum(row), 0), take);
      });
  b_.loop(first, end, queries_per_block, [&](const Dim& row) {
    const loop::Value keep = b_.load(b_.offset(factors_, row), 1);
    const loop::Value take = b_.load(b_.offset(factors_, queries_per_block + row), 1);
    b_.loop(all.width() / lanes_, [&](const Dim& vector) {
      add(b_.offset(all.mixed(row), vector * lanes_), keep,
          b_.load(b_.offset(next.mixed(row), vector * lanes_), lanes_), take);
    });
  });
}

void store_attended(KernelBuilder& b, Value attention, const Dims& at, const loop::Value& mixed,
                    const loop::Value& sum, int lanes) {
  const auto& form = attention->as<attr::Attention>();
  const loop::Value zero = b.constant_like(sum, 0);
  const loop::Value factor = b.apply(Op::Div, {b.constant_like(sum, 1), sum});
  loop::Value has_result = b.holds(SeenKeys::count(attention) - 1);
  if (form.zeros) has_result = b.apply(Op::Not, {b.apply(Op::Equal, {sum, zero})});
  if (form.drops_nans) has_result = b.apply(Op::Less, {zero, sum});
  const Dim& width = attention.dim(-1);
  b.for_vectors(0, width, width, lanes, [&](const Dim& column, const Lanes& active) {
    const loop::Value x = b.apply(Op::Mul, {b.read({mixed, column}, active), factor});
    Evaluator evaluator(b, active);
    evaluator.provide(attention, b.apply(Op::Select, {has_result, x, zero}));
    evaluator.store_result(join(at, {column}));
  });
}

}  // namespace trivet::cpu
