#include "backend/codes.h"

#include <bit>

namespace trivet {
namespace {

/// The bytes that one instruction looks up among.
constexpr int entries_at_once = 16;

loop::Value with(loop::Builder& b, Op op, const loop::Value& x, double number) {
  return b.apply(op, {x, b.constant_like(x, number)});
}

/// The low bits of the codes pick within each part of the table, and the others among the parts.
loop::Value pick(loop::Builder& b, const loop::Value& codes, const loop::Value& low,
                 std::span<const int64_t> table) {
  if (table.size() == entries_at_once) {
    loop::Value part = b.constant(make_integer(DType::U8, 0), entries_at_once);
    for (int i = 0; i < entries_at_once; ++i)
      part = b.insert(part, i, b.constant(make_integer(DType::U8, table[i])));
    return b.look_up(part, low);
  }
  const size_t half = table.size() / 2;
  const loop::Value is_first =
      with(b, Op::Equal, with(b, Op::And, codes, static_cast<double>(half)), 0);
  const loop::Value first = pick(b, codes, low, table.first(half));
  return b.apply(Op::Select, {is_first, first, pick(b, codes, low, table.subspan(half))});
}

}  // namespace

loop::Value round_to_codes(loop::Builder& b, const loop::Value& steps, int64_t zero, DType type) {
  const auto offset = static_cast<double>(zero);
  // A NaN becomes this too. It rounds to the least code, and x86 compares with 0 itself more
  // slowly.
  const loop::Value least = b.constant_like(steps, 0.25 - offset);
  const loop::Value raised = b.apply(Op::Select, {b.apply(Op::Less, {least, steps}), steps, least});
  if (type == DType::F32) {
    const loop::Value whole = b.apply(Op::Round, {with(b, Op::Min, raised, UINT8_MAX - offset)});
    return zero == 0 ? whole : with(b, Op::Add, whole, offset);
  }
  // Adding 1.5 * 2^23 rounds to an integer in the low bits, and larger floats have larger bits. The
  // two bounds then cost nothing, since the instructions that narrow integers saturate.
  constexpr float rounder = 0x1.8p23;
  const loop::Value bits = b.bitcast(with(b, Op::Add, raised, rounder), DType::I32);
  const loop::Value whole = with(b, Op::Sub, bits, std::bit_cast<int32_t>(rounder) - offset);
  return b.convert(with(b, Op::Min, with(b, Op::Max, whole, 0), UINT8_MAX), DType::U8);
}

loop::Value map_codes(loop::Builder& b, const loop::Value& codes, std::span<const int64_t> table) {
  loop::Value wide = codes.type.lanes == 1 ? b.broadcast(codes, entries_at_once) : codes;
  while (wide.type.lanes < entries_at_once) wide = b.join_lanes(wide, wide);
  const loop::Value all = pick(b, wide, with(b, Op::And, wide, entries_at_once - 1), table);
  return wide.type == codes.type ? all : b.extract(all, 0, codes.type.lanes);
}

}  // namespace trivet
