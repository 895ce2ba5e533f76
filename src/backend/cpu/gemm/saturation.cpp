#include "backend/cpu/gemm/saturation.h"

#include <numeric>

#include "ir/expr/shape.h"

namespace trivet::cpu {
namespace {

constexpr int kr = 4;
/// Times any two int8 weights, codes that add up to this stay within int16.
constexpr int largest_safe_pair = 256;

loop::Value words(loop::Builder& b, int value, int lanes) {
  return b.constant(make_integer(DType::I16, value), lanes);
}

}  // namespace

WatchedRows::WatchedRows(KernelBuilder& b, const Gemm& gemm, const Dim& most_rows,
                         const Microkernel& microkernel)
    : b_(b),
      gemm_(gemm),
      rows_(make_a_loader(b, gemm, most_rows, microkernel)),
      most_rows_(most_rows),
      capacity_(most_rows * (gemm.k / kr) + 1),
      bytes_(static_cast<int>(std::gcd(rows_->run.value(), microkernel.lanes * kr))),
      starts_(b.scratch(DType::I64, most_rows + 2)),
      list_(b.scratch(DType::U32, 2 * capacity_)) {
  taps = rows_->taps;
  run = rows_->run;
}

loop::Value WatchedRows::row(const Row& row) {
  rows_->start(item(), first());
  return rows_->row(row);
}

void WatchedRows::pack(const Dim& count) {
  rows_->start(item(), first());
  rows_->pack(count);
  b_.store(b_.offset(starts_, most_rows_ + 1), b_.index(0));
  b_.store(starts_, b_.index(0));
  b_.loop(0, count, most_rows_, [&](const Dim& place) {
    const loop::Value start = row({b_.let(first() + place, product(gemm_.m))});
    b_.loop(taps, [&](const Dim& tap) {
      b_.loop(run / bytes_, [&](const Dim& i) {
        watch(b_.offset(start, tap_offset(tap) + i * bytes_), (tap * run + i * bytes_) / kr);
      });
    });
    b_.store(b_.offset(starts_, place + 1), b_.index(listed_before(most_rows_ + 1)));
  });
}

/// Each step is written at the end of the list, which then grows only if the step has to stay.
void WatchedRows::watch(const loop::Value& codes, const Dim& first_step) {
  b_.when(b_.any(are_large(b_.load(codes, bytes_))), [&] {
    b_.loop(bytes_ / kr, [&](const Dim& i) {
      const loop::Value step = b_.load(b_.offset(codes, i * kr), kr);
      const Dim length = listed_before(most_rows_ + 1);
      b_.store(b_.offset(list_, 2 * length), b_.convert(b_.index(first_step + i), DType::U32));
      b_.store(b_.offset(list_, 2 * length + 1), b_.bitcast(step, DType::U32));
      const Dim stays = b_.bind(b_.convert(b_.any(are_large(step)), DType::I64), 2);
      b_.store(b_.offset(starts_, most_rows_ + 1), b_.index(length + stays));
    });
  });
}

loop::Value WatchedRows::are_large(const loop::Value& codes) const {
  const int pairs = codes.type.lanes / 2;
  const loop::Value ones = b_.constant(make_integer(DType::I8, 1), codes.type.lanes);
  const loop::Value sums = b_.dot(words(b_, 0, pairs), codes, ones);
  return b_.apply(Op::Less, {words(b_, largest_safe_pair, pairs), sums});
}

Dim WatchedRows::listed_before(const Dim& row) const {
  return b_.bind(b_.load(b_.offset(starts_, row), 1), capacity_);
}

loop::Value WatchedRows::is_clean() const { return b_.holds(-listed_before(most_rows_ + 1)); }

void WatchedRows::for_steps(const Dim& row,
                            const std::function<void(const Dim&, const loop::Value&)>& body) const {
  const Dim begin = listed_before(row);
  b_.loop(begin, listed_before(row + 1), capacity_, [&](const Dim& i) {
    const Dim step =
        b_.bind(b_.convert(b_.load(b_.offset(list_, 2 * i), 1), DType::I64), gemm_.k / kr);
    body(step, b_.load(b_.offset(list_, 2 * i + 1), 1));
  });
}

/// One product alone cannot saturate, so the even codes and the odd ones are multiplied apart.
void SaturationRepair::put(const ResultRow& row, const loop::Value& sums) {
  const int lanes = panels.microkernel.lanes;
  rows_.for_steps(row.number, [&](const Dim& step, const loop::Value& codes) {
    const Location at =
        b.locate(gemm.weights(), {gemm.group(row.item), row.panel, step, 0}).value();
    for (int64_t column = 0; column < panels.width; column += lanes) {
      const loop::Value weights = b.load(b.offset(at.buffer, at.address + column * kr), lanes * kr);
      loop::Value sum = b.load(b.offset(sums, column), lanes);
      for (const auto& [mask, sign] :
           {std::pair(0x00FF00FFU, 1), {0xFF00FF00U, 1}, {0xFFFFFFFFU, -1}}) {
        const loop::Value some = b.apply(Op::And, {codes, b.constant_like(codes, mask)});
        const loop::Value x = b.bitcast(b.broadcast(some, lanes), DType::U8);
        sum = b.dot(sum, b.dot(words(b, 0, 2 * lanes), x, weights), words(b, sign, 2 * lanes));
      }
      b.store(b.offset(sums, column), sum);
    }
  });
  pass_on(row.position, row.panel, sums);
}

}  // namespace trivet::cpu
