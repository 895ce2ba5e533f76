#include "backend/cpu/gemm/paired_rows.h"

#include <limits>

#include "backend/evaluator.h"
#include "ir/expr/shape.h"
#include "ir/primitives/paired_matmul.h"

namespace trivet::cpu {

PairedRows::PairedRows(KernelBuilder& b, const Gemm& gemm, const Dim& most_rows, int lanes)
    : ScratchRows(b, gemm, most_rows, DType::F32),
      lanes_(lanes * registers_per_long_vector),
      terms_(b.scratch(DType::F32, most_rows)),
      scales_(b.scratch(DType::F32, most_rows)) {
  invariant(gemm.k % lanes_ == 0, "paired rows are whole vectors");
}

void PairedRows::pack_row(const Dim& place, const Dim& number) {
  const Dims position = gemm.position(item(), number);
  const auto at = [&](const Dim& k) { return element(place, k); };
  const loop::Value squares = sum_of_products(1, [&](const Dim& k, const Lanes& lanes) {
    const loop::Value x = Evaluator(b, lanes).value(gemm.input(), join(position, {k}));
    b.write(at(k), x, lanes);
    return std::pair(x, x);
  });
  const loop::Value norm = b.read(*b.locate(gemm.operands[2], {gemm.n}), {});
  const loop::Value scale = b.apply(Op::Div, {b.apply(Op::Sqrt, {squares}), norm});
  b.store(b.offset(scales_, place), scale);
  // A row of zeros stays so, and its scale of 0 makes exact zeros of the sums.
  const loop::Value least = b.constant_like(scale, std::numeric_limits<float>::min());
  const loop::Value factor =
      b.apply(Op::Div, {b.constant_like(scale, 1), b.apply(Op::Max, {scale, least})});
  const loop::Value terms = sum_of_products(steps_per_pair, [&](const Dim& k, const Lanes& lanes) {
    const loop::Value x = b.apply(Op::Mul, {b.read(at(k), lanes), factor});
    b.write(at(k), x, lanes);
    return std::pair(x, b.swap_blocks(x, 1));
  });
  b.store(b.offset(terms_, place), b.extract(terms, 0));
}

/// Along a row. Each of the lanes that are left has the steps with that remainder.
loop::Value PairedRows::sum_of_products(int lanes_left, const Factors& factors) {
  const loop::Value sum = b.variable(b.constant(make_scalar(DType::F32, 0), lanes_));
  b.for_vectors(0, gemm.k, gemm.k, lanes_, [&](const Dim& k, const Lanes& lanes) {
    const auto [x, y] = factors(k, lanes);
    b.set(sum, b.mul_add(x, y, b.get(sum)));
  });
  return b.fold_lanes(Op::Add, b.get(sum), lanes_left);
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
