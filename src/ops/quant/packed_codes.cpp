// Packing is a change of base, three times over: codes to groups, groups to pieces, and pieces to
// words. A piece is the most bits that divide both a group and a word.
#include "ops/quant/packed_codes.h"

#include <bit>
#include <limits>
#include <numeric>

#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::ops {
namespace {

/// How a group and a word are cut into pieces.
struct Pieces {
  Pieces(const Packing& packing, DType word) {
    require(word == DType::U8 || word == DType::U32, "words must be u8 or u32, not {}", word);
    require(packing.radix >= 2 && packing.radix <= 256 && packing.group >= 1,
            "there cannot be groups of {} codes in base {}", packing.group, packing.radix);
    int64_t numbers = 1;
    for (int64_t i = 0; i < packing.group; ++i) {
      require(numbers <= std::numeric_limits<int64_t>::max() / packing.radix,
              "{} codes in base {} do not fit in 63 bits", packing.group, packing.radix);
      numbers *= packing.radix;
    }
    const int64_t group_bits = std::bit_width(static_cast<uint64_t>(numbers - 1));
    const int64_t word_bits = word == DType::U8 ? 8 : 32;
    const int64_t bits = std::gcd(group_bits, word_bits);
    of_group = {int64_t{1} << bits, group_bits / bits};
    of_word = {int64_t{1} << bits, word_bits / bits};
  }

  Packing of_group{};
  Packing of_word{};
};

/// The value of each digit's place, shaped to broadcast along the axis after `axis` of `x`.
Value places(Value x, int64_t axis, const Packing& base) {
  const Tensor powers(DType::I64, {base.group});
  const std::span<int64_t> values = powers.values<int64_t>();
  values[0] = 1;
  for (size_t i = 1; i < values.size(); ++i) values[i] = values[i - 1] * base.radix;
  return reshape(constant(x.graph(), powers), join({base.group}, Dims(x.rank() - 1 - axis, 1)));
}

/// The shape of `x`, with `sizes` in place of `axis`.
Dims replacing(Value x, int64_t axis, const Dims& sizes) {
  return join(join(part(x.shape(), 0, axis), sizes), part(x.shape(), axis + 1));
}

Value to_digits(Value x, int64_t axis, const Packing& base) {
  const Value shifted = unsqueeze(x, {axis + 1}) / places(x, axis, base);
  const Value digits = apply(Op::Rem, {shifted, dim_like(x, base.radix)});
  return reshape(digits, replacing(x, axis, {x.dim(axis) * base.group}));
}

Value from_digits(Value x, int64_t axis, const Packing& base) {
  const Dim count = ceil_div(x.dim(axis), base.group);
  Dims after(x.rank(), 0);
  after[axis] = count * base.group - x.dim(axis);
  const Value filled = pad(x, Dims(x.rank(), 0), after, scalar_like(x, 0));
  const Value digits = reshape(filled, replacing(x, axis, {count, base.group}));
  return squeeze(sum(digits * places(x, axis, base), {axis + 1}), {axis + 1});
}

}  // namespace

Value pack_codes(Value codes, int64_t axis, const Packing& packing, DType type) {
  require(codes.dtype() == DType::U8, "the codes must be u8, but are {}", codes.type());
  axis = checked_axis(axis, codes.rank());
  const Pieces pieces(packing, type);
  const Value groups = from_digits(cast(codes, DType::I64), axis, packing);
  return cast(from_digits(to_digits(groups, axis, pieces.of_group), axis, pieces.of_word), type);
}

Value unpack_codes(Value words, int64_t axis, const Packing& packing, const Dim& count) {
  axis = checked_axis(axis, words.rank());
  const Pieces pieces(packing, words.dtype());
  const Dim used = ceil_div(count, packing.group) * pieces.of_group.group;
  const Dim needed = ceil_div(used, pieces.of_word.group);
  words.graph().check({count, "there cannot be {} codes", {count}});
  words.graph().check_equal(words.dim(axis), needed, "{} codes take {} words, not {}",
                            {count, needed, words.dim(axis)});
  const Value all = to_digits(cast(words, DType::I64), axis, pieces.of_word);
  const Value groups = from_digits(narrow(all, axis, 0, used), axis, pieces.of_group);
  return cast(narrow(to_digits(groups, axis, packing), axis, 0, count), DType::U8);
}

}  // namespace trivet::ops
