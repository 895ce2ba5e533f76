// Every value here is a matrix with a row for each block. Codes are int32, and the rest float32.
#include "ops/quant/gguf.h"

#include <algorithm>
#include <array>

#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::ops {
namespace {

using Codebook = std::array<float, 16>;

constexpr Codebook nonlinear{-127, -104, -83, -65, -49, -35, -22, -10,
                             1,    13,   25,  38,  53,  69,  89,  113};
/// Twice the values of the 4-bit float E2M1.
constexpr Codebook doubled_floats{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

Value shift_left(Value x, int64_t bits) { return apply(Op::ShiftLeft, {x, dim_like(x, bits)}); }
Value shift_right(Value x, int64_t bits) { return apply(Op::ShiftRight, {x, dim_like(x, bits)}); }
Value low_bits(Value x, int64_t bits) {
  return apply(Op::And, {x, dim_like(x, (int64_t{1} << bits) - 1)});
}

Value look_up(const Codebook& codebook, Value codes) {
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

/// Reads the fields of blocks, in order.
class Fields {
 public:
  explicit Fields(Value blocks) : blocks_(blocks) {}

  Value bytes(int64_t count) {
    next_ += count;
    return cast(narrow(blocks_, 1, next_ - count, count), DType::I32);
  }

  Value signed_bytes(int64_t count) { return cast(cast(bytes(count), DType::I8), DType::I32); }

  /// A float16 or a float32.
  Value real(DType type = DType::F16) {
    Value bits = bytes(1);
    for (int64_t i = 1; i < static_cast<int64_t>(size_of(type)); ++i) {
      bits = bits + shift_left(bytes(1), 8 * i);
    }
    return upcast(bitcast(is_half(type) ? cast(bits, DType::U16) : bits, type));
  }

  /// `count` codes of `bits` each. In each `run` of bytes, the low bits of all come first.
  Value codes(int64_t count, int64_t bits, int64_t run) {
    const Value given = bytes(count * bits / 8);
    const Value runs = reshape(given, {given.dim(0), given.dim(1) / run, 1, run});
    const Value shifts = cast(range(given.graph(), 0, 8, bits), DType::I32);
    return flatten(low_bits(apply(Op::ShiftRight, {runs, unsqueeze(shifts, {1})}), bits), 1);
  }

  /// `digits` ternary digits from each of `count` bytes, which hold them as a fraction of 256.
  Value trits(int64_t count, int digits) {
    Value fraction = bytes(count);
    Values planes;
    for (int i = 0; i < digits; ++i) {
      planes.push_back(shift_right(fraction * 3, 8));
      fraction = low_bits(fraction * 3, 8);
    }
    return concat(planes, 1);
  }

 private:
  Value blocks_;
  int64_t next_ = 0;
};

/// 32 codes of 4 or 5 bits, with either a scale alone or a scale and a least value.
template <int bits, bool has_minimum>
Value decode_small(Fields& block) {
  const Value scale = block.real();
  const Value minimum = has_minimum ? block.real() : Value();
  const Value high = bits == 5 ? block.codes(32, 1, 1) : Value();
  const Value low = block.codes(32, 4, 16);
  const Value codes = high ? low + shift_left(high, 4) : low;
  return has_minimum ? scaled(codes, scale) + minimum : scaled(codes - (1 << (bits - 1)), scale);
}

/// Whole bytes. What follows the scale in the header is not needed.
template <int64_t count, DType scale_type, int64_t unused>
Value decode_bytes(Fields& block) {
  const Value scale = block.real(scale_type);
  block.bytes(unused);
  return scaled(block.signed_bytes(count), scale);
}

Value decode_q1_0(Fields& block) {
  const Value scale = block.real();
  return scaled(block.codes(128, 1, 1) * 2 - 1, scale);
}

Value decode_q2_0(Fields& block) {
  const Value scale = block.real();
  return scaled(block.codes(64, 2, 1) - 1, scale);
}

Value decode_q2_k(Fields& block) {
  const Value pairs = block.bytes(16);
  const Value codes = block.codes(256, 2, 32);
  const Value scales = scaled(low_bits(pairs, 4), block.real());
  const Value offsets = scaled(shift_right(pairs, 4), block.real());
  return by_runs(Op::Sub, scaled(codes, scales), offsets);
}

Value decode_q3_k(Fields& block) {
  const Value high = block.codes(256, 1, 32);
  const Value codes = block.codes(256, 2, 32) + shift_left(high, 2) - 4;
  const Value low_scales = block.codes(16, 4, 8);
  const Value scales = low_scales + shift_left(block.codes(16, 2, 4), 4) - 32;
  return scaled(codes, scaled(scales, block.real()));
}

/// Q4_K and Q5_K, whose eight scales and eight offsets of 6 bits share 12 bytes.
template <int bits>
Value decode_k(Fields& block) {
  const Value scale = block.real();
  const Value offset = block.real();
  const Value first_scales = block.bytes(4);
  const Value first_offsets = block.bytes(4);
  const Value last = block.bytes(4);
  const auto all = [](Value first, Value low) {
    return concat({low_bits(first, 6), low + shift_left(shift_right(first, 6), 4)}, 1);
  };
  const Value scales = scaled(all(first_scales, low_bits(last, 4)), scale);
  const Value offsets = scaled(all(first_offsets, shift_right(last, 4)), offset);
  const Value high = bits == 5 ? block.codes(256, 1, 32) : Value();
  const Value low = block.codes(256, 4, 32);
  return by_runs(Op::Sub, scaled(high ? low + shift_left(high, 4) : low, scales), offsets);
}

Value decode_q6_k(Fields& block) {
  const Value low = block.codes(256, 4, 64);
  const Value codes = low + shift_left(block.codes(256, 2, 32), 4) - 32;
  const Value scales = block.signed_bytes(16);
  return scaled(codes, scaled(scales, block.real()));
}

Value decode_iq4_nl(Fields& block) {
  const Value scale = block.real();
  return scaled(look_up(nonlinear, block.codes(32, 4, 16)), scale);
}

Value decode_iq4_xs(Fields& block) {
  const Value scale = block.real();
  const Value high = block.codes(8, 2, 1);
  const Value scales = scaled(block.codes(8, 4, 1) + shift_left(high, 4) - 32, scale);
  return scaled(look_up(nonlinear, block.codes(256, 4, 16)), scales);
}

Value decode_tq1_0(Fields& block) {
  const Value codes = concat({block.trits(32, 5), block.trits(16, 5), block.trits(4, 4)}, 1);
  return scaled(codes - 1, block.real());
}

Value decode_tq2_0(Fields& block) {
  const Value codes = block.codes(256, 2, 32);
  return scaled(codes - 1, block.real());
}

Value decode_mxfp4(Fields& block) {
  // The scale is 2^(exponent - 128). The two least are denormal.
  const Value exponent = block.bytes(1);
  const Value bits = select(less(exponent, scalar_like(exponent, 2)), shift_left(exponent + 1, 21),
                            shift_left(exponent - 1, 23));
  return scaled(look_up(doubled_floats, block.codes(32, 4, 16)), bitcast(bits, DType::F32));
}

Value decode_nvfp4(Fields& block) {
  // The scales are halves of unsigned E4M3 floats, whose NaN counts as 0.
  const Value given = block.bytes(4);
  const Value zero = scalar_like(given, 0);
  const Value exponent = low_bits(shift_right(given, 3), 4);
  const Value mantissa = low_bits(given, 3);
  const Value steps =
      select(equal(exponent, zero), mantissa, apply(Op::ShiftLeft, {mantissa + 8, exponent - 1}));
  const Value scales = cast(select(equal(given - 127, zero), zero, steps), DType::F32) / 1024;
  return scaled(look_up(doubled_floats, block.codes(64, 4, 8)), scales);
}

struct Format {
  std::string_view name;
  int64_t elements;  ///< Of a block.
  int64_t bytes;
  Value (*decode)(Fields&);
};

constexpr std::array formats{
    Format{"q1_0", 128, 18, decode_q1_0},
    Format{"q2_0", 64, 18, decode_q2_0},
    Format{"q4_0", 32, 18, decode_small<4, false>},
    Format{"q4_1", 32, 20, decode_small<4, true>},
    Format{"q5_0", 32, 22, decode_small<5, false>},
    Format{"q5_1", 32, 24, decode_small<5, true>},
    Format{"q8_0", 32, 34, decode_bytes<32, DType::F16, 0>},
    Format{"q8_1", 32, 36, decode_bytes<32, DType::F16, 2>},
    Format{"q2_k", 256, 84, decode_q2_k},
    Format{"q3_k", 256, 110, decode_q3_k},
    Format{"q4_k", 256, 144, decode_k<4>},
    Format{"q5_k", 256, 176, decode_k<5>},
    Format{"q6_k", 256, 210, decode_q6_k},
    Format{"q8_k", 256, 292, decode_bytes<256, DType::F32, 0>},
    Format{"iq4_nl", 32, 18, decode_iq4_nl},
    Format{"iq4_xs", 256, 136, decode_iq4_xs},
    Format{"tq1_0", 256, 54, decode_tq1_0},
    Format{"tq2_0", 256, 66, decode_tq2_0},
    Format{"mxfp4", 32, 17, decode_mxfp4},
    Format{"nvfp4", 64, 36, decode_nvfp4},
};

}  // namespace

Value decode_gguf(Value bytes, std::string_view format, const Dims& shape) {
  const auto* found = std::ranges::find(formats, format, &Format::name);
  require(found != formats.end(), "the GGUF format {} is not supported", quote(format));
  require(bytes.dtype() == DType::U8, "{} does not hold bytes", bytes.type());
  const auto is_size = [](const Dim& size) { return proves_le(0, size); };
  require(
      !shape.empty() && std::ranges::all_of(shape, is_size) && shape.back() % found->elements == 0,
      "the shape {} does not have rows of whole blocks of {}", shape, found->elements);
  const Dim count = product(shape) / found->elements;
  Fields fields(
      reshape(conform(bytes, {count * found->bytes}, "the input"), {count, found->bytes}));
  return reshape(found->decode(fields), shape);
}

}  // namespace trivet::ops
