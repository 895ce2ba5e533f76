#include "ir/primitives/block_format.h"

#include <algorithm>
#include <numeric>

#include "support/memory.h"

namespace trivet {
namespace {

/// No real group comes near this, and a far longer one could overflow a size.
constexpr int64_t longest_group = 1 << 24;

DType scale_type(const BlockFormat& format) {
  for (const DType type : {DType::BF16, DType::F16, DType::F32}) {
    if (mantissa_of(type) == format.mantissa) return type;
  }
  fail("no scale has a mantissa of {} bits", format.mantissa);
}

void check_codes(const BlockFormat& format) {
  require(format.bits >= 1 && format.bits <= 8, "a code cannot have {} bits", format.bits);
  const int64_t codes = int64_t{1} << format.bits;
  require(format.zero >= 0 && format.zero < codes, "{} is no code of {} bits", format.zero,
          format.bits);
  const bool is_in_scale = format.zero_bits == 4 && format.mantissa <= 10 && !format.super_block;
  require(format.zero_bits.value_or(8) == 8 || format.zero_bits == 32 || is_in_scale,
          "a zero has 8 or 32 bits, or 4 of a 16-bit scale");
  require((format.zero != 0) + format.zero_bits.has_value() + format.codebook.has_value() <= 1,
          "only one of zero, zero_bits and codebook can be given");
  const auto is_int8 = [](int64_t x) { return x == static_cast<int8_t>(x); };
  require(!format.codebook || (codes <= 16 && std::ssize(*format.codebook) == codes &&
                               std::ranges::all_of(*format.codebook, is_int8)),
          "a codebook needs an int8 for each code, of at most 4 bits");
}

int64_t group_of(const BlockFormat& format) {
  require(format.block > 0 && format.block <= longest_group && format.block % 16 == 0,
          "a block cannot have {} weights", format.block);
  const int64_t least = std::lcm(format.block, BlockLayout::run);
  const int64_t group = format.super_block.value_or(least);
  require(group > 0 && group <= 2 * longest_group && group % least == 0,
          "a super-block cannot have {} weights", group);
  return group;
}

}  // namespace

int64_t mantissa_of(DType type) {
  if (type == DType::F32) return 23;
  return type == DType::F16 ? 10 : 7;
}

BlockLayout::BlockLayout(const BlockFormat& format) : group(group_of(format)) {
  check_codes(format);
  const auto add = [&](DType type, int64_t period) {
    const Parameter made{first_run, type, period};
    first_run = made.at<int64_t>(group, 0);
    return made;
  };
  scales = add(scale_type(format), format.super_block.value_or(format.block));
  if (format.has_minimum) minima = add(scales.type, scales.period);
  if (format.zero_bits == 4) zeros = {scales.offset, DType::U16, scales.period};
  if (format.zero_bits > 4)
    zeros = add(format.zero_bits == 8 ? DType::U8 : DType::F32, format.block);
  if (format.super_block) multipliers = add(format.nibbles ? DType::U8 : DType::I8, format.block);
  if (format.super_block && format.has_minimum)
    minimum_multipliers = format.nibbles ? multipliers : add(DType::I8, format.block);
  for (int bits = 8, place = 0; bits >= 1; bits /= 2) {
    if ((format.bits & bits) == 0) continue;
    planes.push_back({run_bytes, bits, place});
    run_bytes = planes.back().at<int64_t>(steps, 0);
    place += bits;
  }
  group_bytes = run_at(group);
}

Integers BlockLayout::shape(int64_t columns, int64_t depth) const {
  return {ceil_div(columns, width), ceil_div(depth, group), group_bytes / 4};
}

}  // namespace trivet
