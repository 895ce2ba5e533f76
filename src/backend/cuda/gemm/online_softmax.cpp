#include "backend/cuda/gemm/online_softmax.h"

#include <limits>

#include "backend/math.h"

namespace trivet::cuda {
namespace {

/// How many threads share a row of a fragment.
constexpr int row_threads = 4;

loop::Value exp_of_difference(KernelBuilder& b, const loop::Value& x, const loop::Value& top,
                              Weights kind) {
  const loop::Value difference = b.apply(Op::Sub, {x, top});
  return kind == Weights::Rounded ? rough_exp(b, difference) : apply_math(b, Op::Exp, {difference});
}

/// The lanes of a fragment, from one for each of its two rows.
loop::Value spread(KernelBuilder& b, const loop::Value& rows) {
  return b.join_lanes(b.broadcast(b.extract(rows, 0), 2), b.broadcast(b.extract(rows, 1), 2));
}

}  // namespace

Partial empty_partial(KernelBuilder& b, int lanes) {
  // With a top of minus infinity, a row that has only such scores would get NaNs for weights.
  const Scalar lowest = make_scalar(DType::F32, std::numeric_limits<float>::lowest());
  const Scalar zero = make_scalar(DType::F32, 0);
  return {b.constant(lowest), b.constant(zero), b.constant(zero, lanes)};
}

Partial merge(KernelBuilder& b, const std::vector<Partial>& parts, Weights kind) {
  Partial all = empty_partial(b, parts[0].mixed.type.lanes);
  for (const Partial& part : parts) all.top = b.apply(Op::Max, {all.top, part.top});
  for (const Partial& part : parts) {
    const loop::Value factor = exp_of_difference(b, part.top, all.top, kind);
    all.sum = b.mul_add(part.sum, factor, all.sum);
    all.mixed = b.mul_add(part.mixed, factor, all.mixed);
  }
  return all;
}

OnlineSoftmax::OnlineSoftmax(KernelBuilder& b, size_t row_fragments, Weights kind)
    : b_(b), kind_(kind) {
  const Partial none = empty_partial(b, 1);
  for (size_t row = 0; row < row_fragments; ++row) {
    tops_.push_back(b.variable(b.broadcast(none.top, 2)));
    sums_.push_back(b.variable(b.broadcast(none.sum, 2)));
  }
}

loop::Value OnlineSoftmax::by_row(Op op, const std::vector<loop::Value>& fragments) {
  loop::Value all = fragments[0];
  for (const loop::Value& x : std::span(fragments).subspan(1))
    all = op == Op::Max ? greater_of(b_, all, x) : b_.apply(op, {all, x});
  return b_.join_lanes(b_.fold_lanes(op, b_.extract(all, 0, 2)),
                       b_.fold_lanes(op, b_.extract(all, 2, 2)));
}

void OnlineSoftmax::weigh(size_t row, std::vector<loop::Value>& scores, Accumulators& mixed) {
  const loop::Value earlier = tops(row);
  const loop::Value top =
      b_.apply(Op::Max, {earlier, fold_threads(b_, Op::Max, by_row(Op::Max, scores), row_threads)});
  const loop::Value factor = exp_of_difference(b_, earlier, top, kind_);
  const loop::Value shift = spread(b_, top);
  for (loop::Value& x : scores) x = exp_of_difference(b_, x, shift, kind_);
  mixed.scale(row, spread(b_, factor));
  b_.set(sums_[row], b_.mul_add(b_.get(sums_[row]), factor, by_row(Op::Add, scores)));
  b_.set(tops_[row], top);
}

loop::Value OnlineSoftmax::sums(size_t row) {
  return fold_threads(b_, Op::Add, b_.get(sums_[row]), row_threads);
}

}  // namespace trivet::cuda
