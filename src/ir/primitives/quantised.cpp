#include "ir/primitives/quantised.h"

namespace trivet {
namespace {

/// A float32 holds every integer up to this.
constexpr int64_t max_exact_float = int64_t{1} << 24;

/// Each slice of K is a launch, so there is a limit.
constexpr int64_t max_slices = 128;

Expr load_parameter(const Call& call, int operand, const Dims& index) {
  const Integers& blocks = call.attributes.as<attr::Dequantise>().blocks;
  const Dims& codes = call.operands[0].shape;
  const Dims& shape = call.operands[operand].shape;
  Dims at;
  for (size_t axis = 0; axis < std::max(codes.size(), shape.size()); ++axis) {
    require(shape.size() == codes.size() &&
                (shape[axis] == 1 || shape[axis] == ceil_div(codes[axis], blocks[axis])),
            "the {} {} does not fit {} in blocks of {}", operand == 1 ? "zero point" : "scale",
            call.operands[operand], call.operands[0], to_dims(blocks));
    at.push_back(shape[axis] == 1 ? 0 : index[axis] / blocks[axis]);
  }
  return call.load(operand, at);
}

Expr centred(const Expr& code, const Expr& zero, DType type) {
  return expr::apply(Op::Sub, {expr::cast(code, type), expr::cast(zero, type)});
}

Definition define_dequantise(const Call& call) {
  const bool is_scaled = call.operands.size() != 2;
  if (is_scaled) call.expect_operands(3);
  const TensorType& codes = call.operands[0];
  const DType zero = call.operands[1].dtype;
  require(is_integer(codes.dtype), "{} does not hold integers", codes);
  require(zero == codes.dtype || (is_scaled && is_float(zero)),
          "the zero point's element type differs from that of {}", codes);
  require(!is_scaled || is_float(call.operands[2].dtype), "the scale must hold floats, but is {}",
          call.operands.back());
  const auto& [blocks, rounded] = call.attributes.as<attr::Dequantise>();
  require(!rounded || (is_scaled && is_half(call.operands[2].dtype)),
          "only a 16-bit scale has a type to round to");
  expect_length("blocks", blocks.size(), codes.shape.size());
  for (const int64_t block : blocks) require(block >= 1, "a block cannot have {} elements", block);
  const Dims index = variables(codes.shape);
  const Expr code = call.load(0, index);
  const Expr own_zero = load_parameter(call, 1, index);
  const Expr body = is_scaled ? dequantised(code, own_zero, load_parameter(call, 2, index), rounded)
                              : centred(code, own_zero, DType::I32);
  return {{body->dtype, codes.shape}, index, body};
}

Definition define_unpack_bits(const Call& call) {
  call.expect_operands(1);
  const TensorType& bytes = call.operands[0];
  const int64_t bits = call.attributes.as<attr::UnpackBits>().bits;
  require(is_integer(bytes.dtype) && size_of(bytes.dtype) == 1 && !bytes.shape.empty() &&
              (bits == 2 || bits == 4),
          "{} has no codes of {} bits", bytes, bits);
  const int64_t per_byte = 8 / bits;
  const Dims shape = join(part(bytes.shape, 0, -1), {bytes.shape.back() * per_byte});
  const Dims index = variables(shape);
  const auto shift = [&](Op op, const Expr& x, const Dim& by) {
    return expr::apply(op, {x, expr::cast(expr::dim(by), bytes.dtype)});
  };
  const Expr byte = call.load(0, join(part(index, 0, -1), {index.back() / per_byte}));
  // The code goes to the top first, so that shifting it down spreads its sign.
  const Expr raised = shift(Op::ShiftLeft, byte, 8 - bits - index.back() % per_byte * bits);
  return {{bytes.dtype, shape}, index, shift(Op::ShiftRight, raised, 8 - bits)};
}

Definition define_scale_and_shift(const Call& call) {
  call.expect_operands(3);
  const TensorType& x = call.operands[0];
  require(x.dtype == DType::F32 && call.operands[1] == x && call.operands[2] == x,
          "{}, {} and {} are not float32 of one shape", x, call.operands[1], call.operands[2]);
  const Dims index = variables(x.shape);
  const auto wide = [&](int operand) { return expr::cast(call.load(operand, index), DType::F64); };
  const Expr sum = expr::apply(Op::Add, {expr::apply(Op::Mul, {wide(0), wide(1)}), wide(2)});
  return {x, index, expr::cast(sum, DType::F32)};
}

/// It searches by halves. A lookup would make this indexing, which cannot be a layer's epilogue.
Expr entry_for(const Expr& code, std::span<const int64_t> entries, size_t first) {
  if (entries.size() == 1) return expr::constant(make_integer(DType::U8, entries[0]));
  const size_t half = entries.size() / 2;
  const Expr middle = expr::constant(make_scalar(DType::U8, static_cast<double>(first + half)));
  return expr::apply(Op::Select, {expr::apply(Op::Less, {code, middle}),
                                  entry_for(code, entries.first(half), first),
                                  entry_for(code, entries.subspan(half), first + half)});
}

Definition define_map_codes(const Call& call) {
  call.expect_operands(1);
  const TensorType& x = call.operands[0];
  const Integers& table = call.attributes.as<attr::MapCodes>().table;
  require(x.dtype == DType::U8, "{} does not hold uint8", x);
  expect_length("table", table.size(), UINT8_MAX + 1);
  const Dims index = variables(x.shape);
  return {x, index, entry_for(call.load(0, index), table, 0)};
}

Definition define_observed(const Call& call) {
  call.expect_operands(2);
  const TensorType& x = call.operands[0];
  require(!x.shape.empty() &&
              call.operands[1] == TensorType{DType::F32, {statistic_count, x.shape.back()}},
          "{} are not statistics of the channels of {}", call.operands[1], x);
  const Dims index = variables(x.shape);
  return {x, index, call.load(0, index)};
}

Value at_least(Value x, double least) {
  return ops::apply(Op::Max, {x, ops::scalar_like(x, least)});
}

}  // namespace

const Primitive prim::dequantise{"dequantise", define_dequantise, attr::Dequantise{}};
const Primitive prim::unpack_bits{"unpack_bits", define_unpack_bits, attr::UnpackBits{}};
const Primitive prim::map_codes{"map_codes", define_map_codes, attr::MapCodes{}};
const Primitive prim::observed{"observed", define_observed, attr::Observed{}};
const Primitive prim::scale_and_shift{"scale_and_shift", define_scale_and_shift};

Quantised Quantised::of(const Node& dequantise, const Values& operands) {
  return {operands[0], operands[1], operands.size() > 2 ? operands[2] : Value(),
          dequantise.as<attr::Dequantise>().blocks, dequantise.as<attr::Dequantise>().rounded};
}

bool Quantised::is_uniform_along(int64_t axis) const {
  return zero.dim(axis) == 1 && (!scale || scale.dim(axis) == 1);
}

Expr dequantised(const Expr& code, const Expr& zero, const Expr& scale, bool rounded) {
  const DType type = compute_type(scale->dtype);
  const Expr real = expr::apply(Op::Mul, {centred(code, zero, type), expr::cast(scale, type)});
  return rounded ? expr::cast(expr::cast(real, scale->dtype), type) : real;
}

Value ops::dequantise(Quantised x) {
  const int64_t rank = x.codes.rank();
  const auto with_rank = [&](Value parameter) {
    return reshape(parameter,
                   join(Dims(std::max<int64_t>(rank - parameter.rank(), 0), 1), parameter.shape()));
  };
  Values operands{x.codes, with_rank(x.zero ? x.zero : scalar_like(x.codes, 0))};
  if (x.scale) operands.push_back(with_rank(x.scale));
  if (x.blocks.empty()) x.blocks.assign(rank, 1);
  return x.codes.graph().add(prim::dequantise, operands, attr::Dequantise{x.blocks, x.rounded});
}

Value ops::unpack_bits(Value bytes, int64_t bits) {
  return bits == 8 ? bytes : bytes.graph().add(prim::unpack_bits, {bytes}, attr::UnpackBits{bits});
}

Value ops::repeat_blocks(Value parameters, const Dims& shape, const Integers& blocks) {
  for (int64_t axis = 0; axis < std::ssize(blocks); ++axis) {
    const Dims& own = parameters.shape();
    if (blocks[axis] == 1 || own[axis] == 1) continue;
    const auto with = [&](const Dims& sizes) {
      return join(join(part(own, 0, axis), sizes), part(own, axis + 1));
    };
    const Value repeated =
        broadcast_to(reshape(parameters, with({own[axis], 1})), with({own[axis], blocks[axis]}));
    parameters =
        slice_axis(reshape(repeated, with({own[axis] * blocks[axis]})), axis, 0, 1, shape[axis]);
  }
  return parameters;
}

Value ops::quantise(Value steps, Value zero, DType type) {
  const Value rounded = apply(Op::Round, {steps});
  return cast(zero ? rounded + broadcast_to(cast(zero, steps.dtype()), steps.shape()) : rounded,
              type);
}

/// Floats of one sign order as their bits do, with a NaN last, and integers are quicker to compare.
std::pair<Value, Value> ops::range_by(Value x, const std::function<Value(Value)>& maximum) {
  const auto farthest = [&](DType bits, double zero) {
    return bitcast(at_least(maximum(bitcast(x, bits)), zero), DType::F32);
  };
  const Value low = farthest(DType::U32, 0x1p31);  // These are the bits of -0.
  return {low, farthest(DType::I32, 0)};
}

Quantised ops::quantise_by_range(Value x, const std::function<Value(Value)>& maximum,
                                 bool is_never_negative) {
  const auto [low, high] = range_by(x, maximum);
  // The difference of the two themselves could overflow.
  const Value scale = at_least(high * (1.0 / 255) - low * (1.0 / 255), least_scale);
  const Value inverse = scalar_like(x, 1) / scale;
  const Value zero = is_never_negative ? Value() : quantise(-low * inverse, {}, DType::U8);
  return {quantise(x * inverse, zero, DType::U8), zero, scale};
}

Quantised ops::quantise_rows(Value x) {
  return quantise_by_range(x, [](Value bits) { return reduce(Op::Max, bits, {-1}); });
}

Quantised ops::quantise_symmetrically(Value x) {
  const Value largest = reduce(Op::Max, bitcast(apply(Op::Abs, {x}), DType::I32), {-1});
  const Value scale = at_least(bitcast(largest, DType::F32) * (1.0 / 127), least_scale);
  // Nothing needs to saturate. Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low
  // bits.
  const Value rounded = x * (scalar_like(x, 1) / scale) + 0x1.8p23;
  return {cast(bitcast(rounded, DType::I32), DType::I8), {}, scale};
}

/// Float32 sums are exact in any order while none passes 2^24. So K is cut into slices that short,
/// whose sums are added as integers.
Value ops::exact_product(const Dim& depth, const Dim& largest_step,
                         const PartialProduct& multiply) {
  const Dim longest = max_exact_float / max(largest_step, 1);
  if (!depth.is_constant() || depth == 0 || !proves_le(depth, longest * max_slices)) {
    return multiply(0, depth, DType::I32);
  }
  const Dim length = ceil_div(depth, ceil_div(depth, longest));
  Value total;
  for (int64_t start = 0; start < depth.value(); start += length.value()) {
    const Value sums = cast(multiply(start, min(length, depth - start), DType::F32), DType::I32);
    total = total ? total + sums : sums;
  }
  return total;
}

}  // namespace trivet
