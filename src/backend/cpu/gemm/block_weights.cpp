#include "backend/cpu/gemm/block_weights.h"

#include <numeric>

#include "backend/cpu/gemm/nibbles.h"
#include "backend/evaluator.h"
#include "ir/expr/shape.h"
#include "passes/analysis/quantised_weights.h"

namespace trivet::cpu {
namespace {

/// Scaling the sums more seldom than this would save under 1%.
constexpr int64_t longest_span = 256;

/// The codes in bytes, or in their low and their high halves.
std::vector<loop::Value> codes_in(loop::Builder& b, const loop::Value& bytes, int64_t bits) {
  if (bits == 8) return {bytes};
  return {b.apply(Op::And, {bytes, b.constant_like(bytes, 15)}),
          b.apply(Op::ShiftRight, {bytes, b.constant_like(bytes, 4)})};
}

/// Makes int8 weights of one span's codes, a vector at a time. Unsigned rows are offset, and what
/// that adds to each column's sum is what the sum is to start below 0.
class Centring {
 public:
  Centring(loop::Builder& b, const Microkernel& microkernel, const std::vector<loop::Value>& zeros)
      : b_(b),
        type_(microkernel.type),
        none_(b.constant(make_integer(DType::I32, 0), microkernel.lanes)) {
    const DType word = unsigned_of_size(type_.kr);
    const loop::Value in_each_byte =
        b.constant(make_integer(word, 0x01010101 >> (32 - 8 * type_.kr)));
    for (const loop::Value& zero : zeros) {
      zeros_.push_back(
          b.bitcast(b.apply(Op::Mul, {b.convert(zero, word), in_each_byte}), DType::U8));
      sums_.push_back(b.variable(type_.has_streaks ? b.bitcast(none_, DType::I16) : none_));
    }
  }

  loop::Value weights(const loop::Value& codes, int vector) {
    const loop::Value x = b_.bitcast(b_.apply(Op::Sub, {codes, zeros_[vector]}), DType::I8);
    if (zero_of_rows(type_.a) != 0)
      b_.set(sums_[vector], add_up(b_.get(sums_[vector]), type_.a, x));
    return x;
  }

  /// After all the span's weights.
  loop::Value start(int vector) {
    const loop::Value sum = b_.get(sums_[vector]);
    return b_.apply(Op::Mul, {type_.has_streaks ? add_up(none_, DType::I16, sum) : sum,
                              b_.constant(make_integer(DType::I32, -zero_of_rows(type_.a)))});
  }

 private:
  loop::Value add_up(const loop::Value& sum, DType ones, const loop::Value& x) {
    return b_.dot(sum, b_.constant(make_integer(ones, 1), x.type.lanes), x);
  }

  loop::Builder& b_;
  const MicrokernelType& type_;
  loop::Value none_;
  std::vector<loop::Value> zeros_;
  std::vector<loop::Value> sums_;
};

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

loop::Value BlockWeights::codes_at(const BBlock& at) const {
  const Location start = *b_.locate(gemm_.weights(), Dims(gemm_.weights().rank(), 0));
  const Dim steps = at.panel * gemm_.k + k_blocks_.start(at.block);
  return b_.offset(start.buffer, start.address + steps * stored_elements(panels_.width));
}

loop::Value BlockWeights::load(const BBlock& at, const Dim& length, const Dim& rows) {
  b_.when_holds(has_codes_ ? rows - microkernel_.lone_rows() - 1 : 0, [&] {
    const loop::Value codes = codes_at(at);
    b_.loop(0, length / span_, k_blocks_.chunk / span_,
            [&](const Dim& span) { unpack_span(at, codes, span); });
  });
  return unpacked_;
}

void BlockWeights::serve(const loop::Value& start, const RowTile& /*tile*/, bool /*is_alone*/,
                         const Multiply& multiply) {
  multiply(read_panel(b_, microkernel_, start));
}

/// The zeros, or the scales as float32, with a vector for each of a row's.
std::vector<loop::Value> BlockWeights::parameters(int operand, const Dim& panel,
                                                  const Dim& k) const {
  const Value x = gemm_.anchor->operands[operand];
  const int lanes = microkernel_.lanes;
  std::vector<loop::Value> all;
  for (int v = 0; v < microkernel_.vectors; ++v) {
    const Dims index = block_index(x.shape(), panel, k / form_.block, v * lanes + b_.lane(lanes));
    const loop::Value stored = b_.broadcast(Evaluator(b_, {lanes}).value(x, index), lanes);
    all.push_back(operand == block_operand::scales ? b_.convert(stored, DType::F32) : stored);
  }
  return all;
}

/// Those of the next block of K, or of the next panel. The tiles fetch only its codes.
void BlockWeights::prefetch_scales(const Dim& panel, const Dim& k) const {
  for (const int operand : {block_operand::zeros, block_operand::scales}) {
    const Value x = gemm_.anchor->operands[operand];
    if (x.dim(2) == 1 || x.dim(3) == 1) continue;
    const Location at = *b_.locate(x, block_index(x.shape(), panel, k / form_.block, 0));
    for (int64_t column = 0; column < panels_.width; column += per_line(x.dtype()))
      b_.stream(b_.offset(at.buffer, at.address + x.dim(2) * panels_.width + column));
  }
}

loop::Value BlockWeights::slot(const loop::Value& table, const Dim& span, int vector) const {
  return b_.offset(table, span * panels_.width + vector * microkernel_.lanes);
}

void BlockWeights::unpack_span(const BBlock& at, const loop::Value& codes, const Dim& span) {
  const Dim k = b_.let(k_blocks_.start(at.block) + span * span_, gemm_.k);
  const std::vector<loop::Value> zeros = parameters(block_operand::zeros, at.panel, k);
  const std::vector<loop::Value> scales = parameters(block_operand::scales, at.panel, k);
  for (int v = 0; has_codes_ && v < microkernel_.vectors; ++v)
    b_.store(slot(scales_, span, v), scales[v]);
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
      const std::vector<loop::Value> parts = codes_in(b_, bytes, form_.bits);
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

void BlockWeights::unpack_to_bytes(const loop::Value& codes, const Dim& span,
                                   const std::vector<loop::Value>& zeros) {
  Centring centring(b_, microkernel_, zeros);
  for_codes(codes, span, DType::U8, std::bind_front(&Centring::weights, &centring));
  for (int v = 0; v < microkernel_.vectors; ++v)
    b_.store(slot(starts_, span, v), centring.start(v));
}

void BlockWeights::unpack_and_multiply(const BBlock& at, const Dim& span, const AOperand& rows,
                                       const std::vector<Dims>& positions,
                                       const loop::Value& sums) const {
  const Dim k = b_.let(k_blocks_.start(at.block) + span * span_, gemm_.k);
  prefetch_scales(at.panel, k);
  const loop::Value codes = b_.offset(codes_at(at), span * stored_elements(span_ * panels_.width));
  const std::vector<loop::Value> zeros = parameters(block_operand::zeros, at.panel, k);
  const std::vector<loop::Value> products =
      form_.bits == 4 && microkernel_.type.a == DType::U8
          ? multiply_by_nibbles(b_, microkernel_, rows, codes, span_, zeros)
          : centre_and_multiply(rows, codes, zeros);
  add_scaled(products, parameters(block_operand::scales, at.panel, k), k, positions, sums);
}

std::vector<loop::Value> BlockWeights::centre_and_multiply(
    const AOperand& rows, const loop::Value& codes, const std::vector<loop::Value>& zeros) const {
  const int64_t per_byte = 8 / form_.bits;
  const int length = microkernel_.lanes * microkernel_.type.kr;
  const int64_t row_of_bytes = int64_t{microkernel_.vectors} * length;
  Accumulators accumulators(b_, microkernel_, static_cast<int>(rows.rows.size()));
  Centring centring(b_, microkernel_, zeros);
  // A span is whole turns of the tile, so each step within one is a number.
  const auto load = [&](const BOperand::Pointers& pointers, const Dim& step, int v) {
    const loop::Value place = b_.offset(pointers[0], step / per_byte * row_of_bytes + v * length);
    return centring.weights(
        codes_in(b_, b_.load(place, length), form_.bits)[step.value() % per_byte], v);
  };
  const BOperand weights{{codes}, row_of_bytes / per_byte, load};
  accumulators.multiply(rows, weights, span_, reading_ahead(b_, weights));
  std::vector<loop::Value> products = accumulators.totals();
  for (size_t i = 0; i < products.size(); ++i)
    products[i] = b_.apply(Op::Add, {products[i], centring.start(i % microkernel_.vectors)});
  return products;
}

std::vector<loop::Value> BlockWeights::starting_sums(const Dim& span) const {
  std::vector<loop::Value> starts;
  for (int v = 0; v < microkernel_.vectors; ++v)
    starts.push_back(b_.load(slot(starts_, span, v), microkernel_.lanes));
  return starts;
}

std::vector<loop::Value> BlockWeights::scales_of(const Dim& span) const {
  std::vector<loop::Value> scales;
  for (int v = 0; v < microkernel_.vectors; ++v)
    scales.push_back(b_.load(slot(scales_, span, v), microkernel_.lanes));
  return scales;
}

void BlockWeights::add_scaled(const std::vector<loop::Value>& products,
                              const std::vector<loop::Value>& scales, const Dim& k,
                              const std::vector<Dims>& positions, const loop::Value& sums) const {
  const int lanes = microkernel_.lanes;
  for (int64_t r = 0; r < std::ssize(positions); ++r) {
    const loop::Value own = Evaluator(b_, {}).value(
        gemm_.anchor->operands[block_operand::row_scales], join(positions[r], {k / form_.block}));
    for (int v = 0; v < microkernel_.vectors; ++v) {
      const loop::Value at = slot(sums, r, v);
      const loop::Value sum = b_.convert(products[r * microkernel_.vectors + v], DType::F32);
      b_.store(at, b_.mul_add(sum, b_.apply(Op::Mul, {own, scales[v]}), b_.load(at, lanes)));
    }
  }
}

}  // namespace trivet::cpu
