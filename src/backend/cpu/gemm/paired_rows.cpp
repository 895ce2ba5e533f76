#include "backend/cpu/gemm/paired_rows.h"

#include <limits>

#include "backend/evaluator.h"
#include "ir/expr/shape.h"
#include "ir/primitives/paired_matmul.h"

namespace trivet::cpu {

PairedRows::PairedRows(KernelBuilder& b, const Gemm& gemm, const Dim& most_rows, int lanes)
    : b_(b),
      gemm_(gemm),
      most_rows_(most_rows),
      lanes_(lanes * registers_per_long_vector),
      // One more cache line keeps rows of a power of two apart in the cache.
      stride_(gemm.k + per_line(DType::F32)),
      rows_(b.scratch(DType::F32, most_rows * stride_)),
      terms_(b.scratch(DType::F32, most_rows)),
      scales_(b.scratch(DType::F32, most_rows)) {
  invariant(gemm.k % lanes_ == 0, "paired rows are whole vectors");
  run = gemm.k;
}

void PairedRows::pack(const Dim& count) {
  b_.loop(0, count, most_rows_, [&](const Dim& number) { pack_row(number); });
}

loop::Value PairedRows::row(const Row& row) {
  return b_.offset(rows_, (row.number - first()) * stride_);
}

void PairedRows::pack_row(const Dim& number) {
  const Dims position = gemm_.position(item(), b_.let(first() + number, product(gemm_.m)));
  const auto at = [&](const Dim& k) { return Location{rows_, number * stride_ + k}; };
  const loop::Value squares = sum_of_products(1, [&](const Dim& k, const Lanes& lanes) {
    const loop::Value x = Evaluator(b_, lanes).value(gemm_.input(), join(position, {k}));
    b_.write(at(k), x, lanes);
    return std::pair(x, x);
  });
  const loop::Value norm = b_.read(*b_.locate(gemm_.operands[2], {gemm_.n}), {});
  const loop::Value scale = b_.apply(Op::Div, {b_.apply(Op::Sqrt, {squares}), norm});
  b_.store(b_.offset(scales_, number), scale);
  // A row of zeros stays so, and its scale of 0 makes exact zeros of the sums.
  const loop::Value least = b_.constant_like(scale, std::numeric_limits<float>::min());
  const loop::Value factor =
      b_.apply(Op::Div, {b_.constant_like(scale, 1), b_.apply(Op::Max, {scale, least})});
  const loop::Value terms = sum_of_products(steps_per_pair, [&](const Dim& k, const Lanes& lanes) {
    const loop::Value x = b_.apply(Op::Mul, {b_.read(at(k), lanes), factor});
    b_.write(at(k), x, lanes);
    return std::pair(x, b_.swap_blocks(x, 1));
  });
  b_.store(b_.offset(terms_, number), b_.extract(terms, 0));
}

/// Along a row. Each of the lanes that are left has the steps with that remainder.
loop::Value PairedRows::sum_of_products(int lanes_left, const Factors& factors) {
  const loop::Value sum = b_.variable(b_.constant(make_scalar(DType::F32, 0), lanes_));
  b_.for_vectors(0, gemm_.k, gemm_.k, lanes_, [&](const Dim& k, const Lanes& lanes) {
    const auto [x, y] = factors(k, lanes);
    b_.set(sum, b_.mul_add(x, y, b_.get(sum)));
  });
  return b_.fold_lanes(Op::Add, b_.get(sum), lanes_left);
}

void PairedOutput::put(const ResultRow& row, const loop::Value& sums) {
  const loop::Value row_term = rows_.term(row.number);
  const loop::Value scale = rows_.scale(row.number);
  stage.put(row.position, row.panel, [&](const Dim& column, const Lanes& lanes) {
    const Location column_terms = *b.locate(gemm.operands[2], {row.panel * panels.width + column});
    const loop::Value terms = b.apply(Op::Add, {row_term, b.read(column_terms, lanes)});
    const loop::Value sum = b.convert(b.read({sums, column}, {lanes.count}), DType::F32);
    return b.apply(Op::Mul, {b.apply(Op::Sub, {sum, terms}), scale});
  });
}

}  // namespace trivet::cpu
