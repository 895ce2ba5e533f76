#include "backend/cpu/gemm/block_weights.h"

#include <numeric>

#include "backend/evaluator.h"
#include "ir/expr/shape.h"
#include "passes/analysis/quantised_weights.h"

namespace trivet::cpu {
namespace {

/// Scaling the sums more seldom than this would save under 1%.
constexpr int64_t longest_span = 256;

}  // namespace

int64_t span_of(const Gemm& gemm) {
  if (!gemm.anchor->is(prim::block_matmul)) return 1;
  if (gemm.input().dtype() == DType::F32) return QuantisedWeights::block_unit;
  return std::gcd(gemm.anchor->as<attr::BlockMatmul>().block, longest_span);
}

BlockWeights::BlockWeights(KernelBuilder& b, const Gemm& gemm, const Panels& panels,
                           const KBlocks& k_blocks)
    : b_(b),
      gemm_(gemm),
      panels_(panels),
      microkernel_(panels.microkernel),
      k_blocks_(k_blocks),
      form_(gemm.anchor->as<attr::BlockMatmul>()),
      has_codes_(gemm.input().dtype() != DType::F32),
      span_(span_of(gemm)),
      unpacked_(b.scratch(microkernel_.type.b, k_blocks.chunk * panels.width)) {
  if (!has_codes_) return;
  scales_ = b.scratch(DType::F32, k_blocks.chunk / span_ * panels.width);
  starts_ = b.scratch(DType::I32, k_blocks.chunk / span_ * panels.width);
}

loop::Value BlockWeights::stored(const BBlock& at) {
  const Location start = *b_.locate(gemm_.weights(), Dims(gemm_.weights().rank(), 0));
  const Dim steps = at.panel * gemm_.k + k_blocks_.start(at.block);
  return b_.offset(start.buffer, start.address + steps * stored_elements(panels_.width));
}

loop::Value BlockWeights::load(const BBlock& at, const Dim& length) {
  const loop::Value codes = stored(at);
  b_.loop(0, length / span_, k_blocks_.chunk / span_,
          [&](const Dim& span) { unpack_span(at, codes, span); });
  return unpacked_;
}

void BlockWeights::serve(const loop::Value& start, const RowTile& /*tile*/, bool /*is_alone*/,
                         const Multiply& multiply) {
  multiply(read_panel(b_, microkernel_, start));
}

loop::Value BlockWeights::parameter(int operand, const Dim& panel, const Dim& k, int vector) const {
  const Value x = gemm_.anchor->operands[operand];
  const int lanes = microkernel_.lanes;
  const Dims index =
      block_index(x.shape(), panel, k / form_.block, vector * lanes + b_.lane(lanes));
  return b_.broadcast(Evaluator(b_, {lanes}).value(x, index), lanes);
}

/// Those of the next block of K, or of the next panel. The tiles fetch only its codes.
void BlockWeights::prefetch_scales(const Dim& panel, const Dim& k) const {
  for (const int operand : {block_operand::zeros, block_operand::scales}) {
    const Value x = gemm_.anchor->operands[operand];
    if (x.dim(2) == 1 || x.dim(3) == 1) continue;
    const Location at = *b_.locate(x, block_index(x.shape(), panel, k / form_.block, 0));
    for (int64_t column = 0; column < panels_.width; column += per_line(x.dtype()))
      b_.prefetch(b_.offset(at.buffer, at.address + x.dim(2) * panels_.width + column));
  }
}

loop::Value BlockWeights::slot(const loop::Value& table, const Dim& span, int vector) const {
  return b_.offset(table, span * panels_.width + vector * microkernel_.lanes);
}

void BlockWeights::unpack_span(const BBlock& at, const loop::Value& codes, const Dim& span) {
  const Dim k = b_.let(k_blocks_.start(at.block) + span * span_, gemm_.k);
  std::vector<loop::Value> zeros;
  std::vector<loop::Value> scales;
  for (int v = 0; v < microkernel_.vectors; ++v) {
    zeros.push_back(parameter(block_operand::zeros, at.panel, k, v));
    scales.push_back(b_.convert(parameter(block_operand::scales, at.panel, k, v), DType::F32));
    if (has_codes_) b_.store(slot(scales_, span, v), scales.back());
  }
  prefetch_scales(at.panel, k);
  if (has_codes_) return unpack_to_bytes(codes, span, zeros);
  unpack_to_floats(codes, span, zeros, scales);
}

/// Stores what `convert` makes of each vector of a span's codes, which it gets as `type`.
void BlockWeights::for_codes(const loop::Value& codes, const Dim& span, DType type,
                             const std::function<loop::Value(const loop::Value&, int)>& convert) {
  const int64_t per_byte = 8 / form_.bits;
  const int length = microkernel_.lanes * microkernel_.type.kr;
  const int64_t turns = span_ / microkernel_.type.kr / per_byte;
  b_.loop(turns, [&](const Dim& turn) {
    for (int v = 0; v < microkernel_.vectors; ++v) {
      const auto place = [&](const Dim& step) {
        return (step * microkernel_.vectors + v) * length;
      };
      const Dim first = span * turns + turn;
      const loop::Value bytes = b_.convert(b_.load(b_.offset(codes, place(first)), length), type);
      std::vector parts{bytes};
      if (per_byte == 2) {
        parts = {b_.apply(Op::And, {bytes, b_.constant_like(bytes, 15)}),
                 b_.apply(Op::ShiftRight, {bytes, b_.constant_like(bytes, 4)})};
      }
      for (int64_t i = 0; i < per_byte; ++i)
        b_.store(b_.offset(unpacked_, place(first * per_byte + i)), convert(parts[i], v));
    }
  });
}

void BlockWeights::unpack_to_floats(const loop::Value& codes, const Dim& span,
                                    std::vector<loop::Value> zeros,
                                    const std::vector<loop::Value>& scales) {
  for (loop::Value& zero : zeros) zero = b_.convert(zero, DType::F32);
  const DType rounding =
      form_.rounded ? gemm_.anchor->operands[block_operand::scales].dtype() : DType::F32;
  for_codes(codes, span, DType::I32, [&](const loop::Value& x, int v) {
    const loop::Value steps = b_.apply(Op::Sub, {b_.convert(x, DType::F32), zeros[v]});
    return b_.convert(b_.convert(b_.apply(Op::Mul, {steps, scales[v]}), rounding), DType::F32);
  });
}

/// Unsigned rows are offset. What that adds to each column's sum is what the sum starts below 0.
void BlockWeights::unpack_to_bytes(const loop::Value& codes, const Dim& span,
                                   std::vector<loop::Value> zeros) {
  const MicrokernelType& type = microkernel_.type;
  const DType word = unsigned_of_size(type.kr);
  const loop::Value in_each_byte =
      b_.constant(make_integer(word, 0x01010101 >> (32 - 8 * type.kr)));
  const loop::Value none = b_.constant(make_integer(DType::I32, 0), microkernel_.lanes);
  std::vector<loop::Value> sums;
  for (loop::Value& zero : zeros) {
    zero = b_.bitcast(b_.apply(Op::Mul, {b_.convert(zero, word), in_each_byte}), DType::U8);
    sums.push_back(b_.variable(type.has_streaks ? b_.bitcast(none, DType::I16) : none));
  }
  const auto add_up = [&](const loop::Value& sum, DType ones, const loop::Value& x) {
    return b_.dot(sum, b_.constant(make_integer(ones, 1), x.type.lanes), x);
  };
  const int64_t offset = zero_of_rows(type.a);
  for_codes(codes, span, DType::U8, [&](const loop::Value& x, int v) {
    const loop::Value weights = b_.bitcast(b_.apply(Op::Sub, {x, zeros[v]}), DType::I8);
    if (offset != 0) b_.set(sums[v], add_up(b_.get(sums[v]), type.a, weights));
    return weights;
  });
  for (int v = 0; v < microkernel_.vectors; ++v) {
    const loop::Value sum =
        type.has_streaks ? add_up(none, DType::I16, b_.get(sums[v])) : b_.get(sums[v]);
    b_.store(slot(starts_, span, v),
             b_.apply(Op::Mul, {sum, b_.constant(make_integer(DType::I32, -offset))}));
  }
}

std::vector<loop::Value> BlockWeights::starting_sums(const Dim& span) const {
  std::vector<loop::Value> starts;
  for (int v = 0; v < microkernel_.vectors; ++v)
    starts.push_back(b_.load(slot(starts_, span, v), microkernel_.lanes));
  return starts;
}

void BlockWeights::add_scaled(Accumulators& accumulators, const Dim& span, const Dim& k,
                              const std::vector<Dims>& positions, const loop::Value& sums) const {
  const int lanes = microkernel_.lanes;
  std::vector<loop::Value> scales;
  for (int v = 0; v < microkernel_.vectors; ++v)
    scales.push_back(b_.load(slot(scales_, span, v), lanes));
  for (int64_t r = 0; r < std::ssize(positions); ++r) {
    const loop::Value own = Evaluator(b_, {}).value(
        gemm_.anchor->operands[block_operand::row_scales], join(positions[r], {k / form_.block}));
    for (int v = 0; v < microkernel_.vectors; ++v) {
      const loop::Value at = slot(sums, r, v);
      const loop::Value products = b_.convert(accumulators.total(r, v), DType::F32);
      b_.store(at, b_.mul_add(products, b_.apply(Op::Mul, {own, scales[v]}), b_.load(at, lanes)));
    }
  }
}

}  // namespace trivet::cpu
