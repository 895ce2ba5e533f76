#include "backend/cpu/gemm/rounded_rows.h"

#include "backend/evaluator.h"
#include "ir/primitives/block_matmul.h"
#include "ir/primitives/quantised.h"

namespace trivet::cpu {
namespace {

/// Adding this to a small float rounds that to an integer, and leaves it in the low bits.
constexpr float rounder = 0x1.8p23F;

}  // namespace

RoundedRows::RoundedRows(KernelBuilder& b, const Gemm& gemm, int lanes, int64_t zero)
    : b_(b), gemm_(gemm), lanes_(lanes), zero_(zero), depth_(gemm.k.value()) {
  const auto& form = gemm.anchor->as<attr::BlockMatmul>();
  block = form.row_block.value();
  span = std::min(block, form.format.block);
  piece_ = static_cast<int>(std::min(span, BlockLayout::run));
  has_sums_ = form.format.has_minimum;
  // An odd number of lines keeps the rows of a tile apart in the cache.
  const int64_t lines = ceil_div(depth_ + depth_ / span * 4 * (has_sums_ ? 3 : 2), cache_line);
  row_bytes = (lines | 1) * cache_line;
}

void RoundedRows::reserve(const Dim& rows) { memory_ = b_.scratch(DType::I8, rows * row_bytes); }

loop::Value RoundedRows::row(const Dim& number) const {
  return b_.offset(memory_, number * row_bytes);
}

loop::Value RoundedRows::entry(Table table, const loop::Value& row, const Dim& k) const {
  const Dim number = static_cast<int>(table) * (depth_ / span) + k / span;
  return b_.bitcast(b_.offset(row, depth_ + 4 * number),
                    table == Table::Starts ? DType::I32 : DType::F32);
}

loop::Value RoundedRows::codes(const loop::Value& row, const Dim& k) const {
  const loop::Value word = b_.load(b_.bitcast(b_.offset(row, k), DType::U32), 1);
  return b_.bitcast(b_.broadcast(word, lanes_), DType::I8);
}

loop::Value RoundedRows::scale(const loop::Value& row, const Dim& k) const {
  return b_.load(entry(Table::Scales, row, k), 1);
}

loop::Value RoundedRows::start(const loop::Value& row, const Dim& k) const {
  return b_.broadcast(zero_ == 0 ? b_.constant(make_integer(DType::I32, 0))
                                 : b_.load(entry(Table::Starts, row, k), 1),
                      lanes_);
}

loop::Value RoundedRows::sum(const loop::Value& row, const Dim& k) const {
  return b_.load(entry(Table::Sums, row, k), 1);
}

loop::Value RoundedRows::elements(const Dims& position, const Dim& k) const {
  const Dims index = join(position, {k + b_.lane(piece_)});
  return b_.broadcast(Evaluator(b_, {piece_}).value(gemm_.input(), index), piece_);
}

void RoundedRows::pack(const Dim& first, const Dim& count) {
  const Dim rows = product(gemm_.m);
  b_.loop(0, count, rows, [&](const Dim& number) {
    const Dims position = gemm_.position({}, b_.let(first + number, rows));
    b_.loop(depth_ / block, [&](const Dim& i) {
      const loop::Value scale = find_scale(position, i * block);
      const loop::Value inverse = b_.apply(Op::Div, {b_.constant_like(scale, 1), scale});
      b_.loop(block / span, [&](const Dim& j) {
        round_span(position, i * block + j * span, scale, inverse, row(number));
      });
    });
  });
}

/// Magnitudes order as their bits do, with a NaN last.
loop::Value RoundedRows::find_scale(const Dims& position, const Dim& first) const {
  const loop::Value tops = b_.variable(b_.constant(make_integer(DType::I32, 0), piece_));
  b_.loop(block / piece_, [&](const Dim& i) {
    const loop::Value sizes = b_.apply(Op::Abs, {elements(position, first + i * piece_)});
    b_.set(tops, b_.apply(Op::Max, {b_.get(tops), b_.bitcast(sizes, DType::I32)}));
  });
  const loop::Value largest = b_.bitcast(b_.fold_lanes(Op::Max, b_.get(tops)), DType::F32);
  const loop::Value step = b_.apply(Op::Mul, {largest, b_.constant_like(largest, 1.0 / 127)});
  return b_.apply(Op::Max, {step, b_.constant_like(step, least_scale)});
}

void RoundedRows::round_span(const Dims& position, const Dim& first, const loop::Value& scale,
                             const loop::Value& inverse, const loop::Value& row) const {
  const loop::Value sums = b_.variable(b_.constant(make_integer(DType::I32, 0), piece_));
  const loop::Value shift = b_.constant_like(scale, rounder);
  b_.loop(span / piece_, [&](const Dim& i) {
    const Dim k = first + i * piece_;
    const loop::Value steps = b_.apply(Op::Mul, {elements(position, k), inverse});
    const loop::Value bits = b_.bitcast(b_.apply(Op::Add, {steps, shift}), DType::I32);
    const loop::Value codes = b_.apply(Op::Sub, {bits, b_.bitcast(shift, DType::I32)});
    b_.store(b_.offset(row, k), b_.convert(codes, DType::I8));
    b_.set(sums, b_.apply(Op::Add, {b_.get(sums), codes}));
  });
  const loop::Value total = b_.fold_lanes(Op::Add, b_.get(sums));
  b_.store(entry(Table::Scales, row, first), scale);
  if (zero_ != 0) {
    b_.store(entry(Table::Starts, row, first),
             b_.apply(Op::Mul, {total, b_.constant(make_integer(DType::I32, -zero_))}));
  }
  if (has_sums_) {
    b_.store(entry(Table::Sums, row, first),
             b_.apply(Op::Mul, {b_.convert(total, DType::F32), scale}));
  }
}

}  // namespace trivet::cpu
