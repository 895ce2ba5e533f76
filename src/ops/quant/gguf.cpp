// Every value here is a matrix with a row for each block. Codes are int32, and the rest float32.
#include "ops/quant/gguf.h"

#include <algorithm>
#include <array>

#include "ops/math/math.h"
#include "ops/quant/gguf_formats.h"
#include "ops/tensor/shaping.h"

namespace trivet::ops {
namespace {

Value shift_left(Value x, int64_t bits) { return apply(Op::ShiftLeft, {x, dim_like(x, bits)}); }
Value shift_right(Value x, int64_t bits) { return apply(Op::ShiftRight, {x, dim_like(x, bits)}); }
Value low_bits(Value x, int64_t bits) {
  return apply(Op::And, {x, dim_like(x, (int64_t{1} << bits) - 1)});
}

Value look_up(const Integers& codebook, Value codes) {
  const Tensor table(DType::F32, {std::ssize(codebook)});
  std::ranges::copy(codebook, table.values<float>().begin());
  return take(constant(codes.graph(), table), codes, 0);
}

/// `op` between `x` and `parts`, each of which serves an equal run of its row.
Value by_runs(Op op, Value x, Value parts) {
  const Dims runs{x.dim(0), parts.dim(1), x.dim(1) / parts.dim(1)};
  return reshape(apply(op, {reshape(cast(x, DType::F32), runs), unsqueeze(parts, {2})}), x.shape());
}

Value scaled(Value x, Value scales) { return by_runs(Op::Mul, x, scales); }

Value bytes_at(Value blocks, int64_t offset, int64_t count) {
  return cast(narrow(blocks, 1, offset, count), DType::I32);
}

/// A float16 or a float32.
Value real_at(Value blocks, int64_t offset, DType type = DType::F16) {
  Value bits = bytes_at(blocks, offset, 1);
  for (int64_t i = 1; i < static_cast<int64_t>(size_of(type)); ++i)
    bits = bits + shift_left(bytes_at(blocks, offset + i, 1), 8 * i);
  return upcast(bitcast(is_half(type) ? cast(bits, DType::U16) : bits, type));
}

/// Whole bytes are signed.
Value numbers_in(Value blocks, const BitField& field, int64_t count) {
  const Value given = bytes_at(blocks, field.offset, count * field.bits / 8);
  if (field.bits == 8) return cast(cast(given, DType::I8), DType::I32);
  const Value runs = reshape(given, {given.dim(0), given.dim(1) / field.run, 1, field.run});
  const Value shifts = cast(range(given.graph(), 0, 8, field.bits), DType::I32);
  return flatten(low_bits(apply(Op::ShiftRight, {runs, unsqueeze(shifts, {1})}), field.bits), 1);
}

Value numbers_in(Value blocks, const SplitField& field, int64_t count) {
  const Value low = numbers_in(blocks, field.low, count);
  if (field.high.bits == 0) return low;
  return low + shift_left(numbers_in(blocks, field.high, count), field.low.bits);
}

/// Those for the scale if `which` is 0, and for the minimum if it is 1.
Value multipliers(Value blocks, const GgufFormat& format, int64_t which) {
  const SplitField& field = format.multipliers;
  if (format.scales == GgufFormat::Scales::SixBits) {
    const Value first = bytes_at(blocks, field.low.offset + 4 * which, 4);
    const Value low =
        low_bits(shift_right(bytes_at(blocks, field.low.offset + 8, 4), 4 * which), 4);
    return concat({low_bits(first, 6), low + shift_left(shift_right(first, 6), 4)}, 1);
  }
  const int64_t count = format.blocks();
  const Value all = numbers_in(blocks, field, format.values.has_minimum ? 2 * count : count);
  return narrow(field.high.bits > 0 ? all - 32 : all, 1, which * count, count);
}

Value scale_of(Value blocks, const GgufFormat& format) {
  if (format.scales != GgufFormat::Scales::Exponent)
    return real_at(blocks, format.scale, BlockLayout(format.values).scales.type);
  // The two least are denormal.
  const Value exponent = bytes_at(blocks, format.scale, 1);
  const Value bits = select(less(exponent, scalar_like(exponent, 2)), shift_left(exponent + 1, 21),
                            shift_left(exponent - 1, 23));
  return bitcast(bits, DType::F32);
}

Value decode_described(Value blocks, const GgufFormat& format) {
  const BlockFormat& values = format.values;
  const auto by_block = [&](Value x, int64_t which) {
    return values.super_block ? scaled(multipliers(blocks, format, which), x) : x;
  };
  const Value codes = numbers_in(blocks, format.codes, format.elements());
  const Value steps = values.codebook
                          ? look_up(*values.codebook, codes)
                          : codes - static_cast<double>(values.bits < 8 ? values.zero : 0);
  const Value x = scaled(steps, by_block(scale_of(blocks, format), 0));
  if (!values.has_minimum) return x;
  return by_runs(values.super_block ? Op::Sub : Op::Add, x,
                 by_block(real_at(blocks, format.scale + 2), 1));
}

Value decode_tq1_0(Value blocks) {
  // Each byte holds its ternary digits as a fraction of 256.
  Values planes;
  for (const auto& [offset, count, digits] : {std::array{0, 32, 5}, {32, 16, 5}, {48, 4, 4}}) {
    Value fraction = bytes_at(blocks, offset, count);
    for (int i = 0; i < digits; ++i) {
      planes.push_back(shift_right(fraction * 3, 8));
      fraction = low_bits(fraction * 3, 8);
    }
  }
  return scaled(concat(planes, 1) - 1, real_at(blocks, 52));
}

Value decode_nvfp4(Value blocks) {
  // The scales are halves of unsigned E4M3 floats, whose NaN counts as 0.
  const Value given = bytes_at(blocks, 0, 4);
  const Value zero = scalar_like(given, 0);
  const Value exponent = low_bits(shift_right(given, 3), 4);
  const Value mantissa = low_bits(given, 3);
  const Value steps =
      select(equal(exponent, zero), mantissa, apply(Op::ShiftLeft, {mantissa + 8, exponent - 1}));
  const Value scales = cast(select(equal(given - 127, zero), zero, steps), DType::F32) / 1024;
  return scaled(look_up(doubled_e2m1(), numbers_in(blocks, BitField{4, 4, 8}, 64)), scales);
}

struct Decoder {
  int64_t elements;  ///< Of a block.
  int64_t bytes;
  std::function<Value(Value blocks)> decode;
};

Decoder decoder_of(std::string_view name) {
  if (name == "tq1_0") return {256, 54, decode_tq1_0};
  if (name == "nvfp4") return {64, 36, decode_nvfp4};
  const GgufFormat* format = find_gguf_format(name);
  require(format != nullptr, "the GGUF format {} is not supported", quote(name));
  return {format->elements(), format->bytes,
          [format](Value blocks) { return decode_described(blocks, *format); }};
}

}  // namespace

Value decode_gguf(Value bytes, std::string_view format, const Dims& shape) {
  const Decoder found = decoder_of(format);
  require(bytes.dtype() == DType::U8, "{} does not hold bytes", bytes.type());
  const auto is_size = [](const Dim& size) { return proves_le(0, size); };
  require(
      !shape.empty() && std::ranges::all_of(shape, is_size) && shape.back() % found.elements == 0,
      "the shape {} does not have rows of whole blocks of {}", shape, found.elements);
  const Dim count = product(shape) / found.elements;
  const Value blocks =
      reshape(conform(bytes, {count * found.bytes}, "the input"), {count, found.bytes});
  return reshape(found.decode(blocks), shape);
}

}  // namespace trivet::ops
