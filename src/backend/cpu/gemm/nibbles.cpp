#include "backend/cpu/gemm/nibbles.h"

#include <algorithm>

namespace trivet::cpu {
namespace {

/// So many products with 4-bit codes add up within 16 bits, as pairs.
constexpr int64_t longest_run = 32;

/// The sums of one row over a run of K.
class RowSums {
 public:
  RowSums(loop::Builder& b, const Microkernel& microkernel)
      : b_(b),
        lanes_(microkernel.lanes),
        is_narrow_(microkernel.type.has_streaks),
        own_(b.bitcast(number(DType::I32, 0), is_narrow_ ? DType::I16 : DType::I32)),
        sums_(2 * static_cast<size_t>(microkernel.vectors), own_) {}

  /// Takes the row's next four codes, and the low or the high halves of `bytes`.
  void add(const loop::Value& codes, std::span<const loop::Value> bytes, int half) {
    const loop::Value word = b_.broadcast(b_.bitcast(b_.load(codes, 4), DType::U32), lanes_);
    const loop::Value x =
        b_.bitcast(b_.apply(Op::Xor, {word, number(DType::U32, 0x80808080)}), DType::I8);
    own_ = b_.dot(own_, b_.constant_like(bytes[0], 1), x);
    for (size_t v = 0; v < bytes.size(); ++v) {
      loop::Value& sum = sums_[2 * v + (is_narrow_ ? 0 : half)];
      sum = b_.dot(sum, nibbles(bytes[v], half), x);
    }
  }

  loop::Value total(size_t vector, const loop::Value& zero) const {
    const loop::Value low = widened(sums_[2 * vector]);
    const loop::Value high =
        b_.apply(Op::ShiftRight, {sums_[2 * vector + 1], b_.constant_like(own_, 4)});
    const loop::Value excess = b_.apply(Op::Mul, {b_.convert(zero, DType::I32), widened(own_)});
    return b_.apply(Op::Sub, {is_narrow_ ? low : b_.apply(Op::Add, {low, high}), excess});
  }

 private:
  loop::Value number(DType type, int64_t value) const {
    return b_.constant(make_integer(type, value), lanes_);
  }

  /// Wide sums have room for high halves that are left 16 times too large.
  loop::Value nibbles(const loop::Value& bytes, int half) const {
    if (half == 1 && is_narrow_)
      return b_.apply(Op::ShiftRight, {bytes, b_.constant_like(bytes, 4)});
    return b_.apply(Op::And, {bytes, b_.constant_like(bytes, half == 0 ? 0x0F : 0xF0)});
  }

  loop::Value widened(const loop::Value& sum) const {
    return is_narrow_ ? b_.dot(number(DType::I32, 0), sum, b_.constant_like(sum, 1)) : sum;
  }

  loop::Builder& b_;
  int lanes_;
  bool is_narrow_;
  loop::Value own_;                ///< Of the row's codes, in every lane.
  std::vector<loop::Value> sums_;  ///< For each vector, with the low halves and with the high.
};

std::vector<RowSums> multiply_run(loop::Builder& b, const Microkernel& microkernel,
                                  const AOperand& a, const loop::Value& start, int64_t depth) {
  std::vector<RowSums> rows(a.rows.size(), {b, microkernel});
  const int length = 4 * microkernel.lanes;
  for (int64_t k = 0, place = 0; k < depth; k += 8) {
    std::vector<loop::Value> bytes;
    for (int v = 0; v < microkernel.vectors; ++v, place += length) {
      if (place % cache_line == 0) b.stream(b.offset(start, place + bytes_ahead));
      bytes.push_back(b.load(b.offset(start, place), length));
      // LLVM would issue a run's prefetches in one burst, which costs a sixth of the bandwidth.
      b.settle({bytes.back()});
    }
    for (size_t r = 0; r < rows.size(); ++r) {
      for (const int half : {0, 1})
        rows[r].add(b.offset(a.rows[r], k + int64_t{4} * half), bytes, half);
    }
  }
  return rows;
}

}  // namespace

std::vector<loop::Value> multiply_by_nibbles(loop::Builder& b, const Microkernel& microkernel,
                                             const AOperand& rows, const loop::Value& bytes,
                                             int64_t depth, const std::vector<loop::Value>& zeros) {
  std::vector<loop::Value> totals(rows.rows.size() * zeros.size());
  for (loop::Value& total : totals)
    total = b.variable(b.constant(make_integer(DType::I32, 0), microkernel.lanes));
  const int64_t run = std::min(depth, longest_run);
  b.loop(depth / run, [&](const Dim& i) {
    const loop::Value start = b.offset(bytes, i * (run * microkernel.nr() / 2));
    const std::vector<RowSums> sums =
        multiply_run(b, microkernel, rows.from(b, i * run), start, run);
    for (size_t n = 0; n < totals.size(); ++n) {
      const loop::Value sum =
          sums[n / zeros.size()].total(n % zeros.size(), zeros[n % zeros.size()]);
      b.set(totals[n], b.apply(Op::Add, {b.get(totals[n]), sum}));
    }
  });
  for (loop::Value& total : totals) total = b.get(total);
  return totals;
}

}  // namespace trivet::cpu
