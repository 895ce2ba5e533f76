#include "backend/cpu/gemm/block_reader.h"

#include <algorithm>

namespace trivet::cpu {

BlockReader::BlockReader(KernelBuilder& b, Value anchor, int lanes)
    : format(anchor->as<attr::BlockMatmul>().format),
      layout(format),
      panel_bytes(anchor->operands[1].dim(1).value() * layout.group_bytes),
      greatest((int64_t{1} << format.bits) - 1),
      zero(format.zero),
      b_(b),
      lanes_(lanes),
      packed_(anchor->operands[1]) {
  if (!format.codebook) return;
  zero = -std::ranges::min(*format.codebook);
  greatest = std::ranges::max(*format.codebook) + zero;
}

loop::Value BlockReader::word(int64_t value) const {
  return b_.constant(make_integer(DType::U32, value), lanes_);
}

loop::Value BlockReader::address(const Dim& panel, const Dim& group) const {
  const Location start = *b_.locate(packed_, {0, 0, 0});
  const loop::Value bytes = b_.bitcast(b_.offset(start.buffer, start.address), DType::U8);
  return b_.offset(bytes, panel * panel_bytes + group * layout.group_bytes);
}

loop::Value BlockReader::parameter(const BlockLayout::Parameter& which, const Place& at,
                                   const Dim& k) const {
  return b_.load(b_.bitcast(b_.offset(at.group, which.at(k, at.column)), which.type), lanes_);
}

/// Where multipliers share a byte, these are `nibble` bits up.
loop::Value BlockReader::scaled(const loop::Value& x, const BlockLayout::Parameter& multipliers,
                                const Place& at, const Dim& k, int nibble) const {
  const loop::Value real = b_.convert(x, DType::F32);
  if (!multipliers) return real;
  loop::Value factors = parameter(multipliers, at, k);
  if (format.nibbles) {
    factors = b_.apply(Op::ShiftRight, {b_.convert(factors, DType::U32), word(nibble)});
    factors = b_.bitcast(b_.apply(Op::And, {factors, word(15)}), DType::I32);
  }
  return b_.apply(Op::Mul, {real, b_.convert(factors, DType::F32)});
}

loop::Value BlockReader::scales(const Place& at, const Dim& k) const {
  return scaled(parameter(layout.scales, at, k), layout.multipliers, at, k, 0);
}

loop::Value BlockReader::minima(const Place& at, const Dim& k) const {
  return scaled(parameter(layout.minima, at, k), layout.minimum_multipliers, at, k, 4);
}

loop::Value BlockReader::zeros(const Place& at, const Dim& k) const {
  const loop::Value stored = parameter(layout.zeros, at, k);
  if (format.zero_bits != 4) return stored;
  return b_.apply(Op::And, {b_.convert(stored, DType::U32), word(15)});
}

loop::Value BlockReader::codes(const Place& at, const Dim& k, int step) const {
  loop::Value all;
  for (const BlockLayout::Plane& plane : layout.planes) {
    const Dim byte = layout.run_at(k) + plane.at(Dim(step), at.column);
    loop::Value x = b_.load(b_.bitcast(b_.offset(at.group, byte), DType::U32), lanes_);
    const int up = plane.place - plane.shift(step);
    x = b_.apply(up > 0 ? Op::ShiftLeft : Op::ShiftRight, {x, word(std::abs(up))});
    x = b_.apply(Op::And, {x, word(in_each_byte(((1 << plane.bits) - 1) << plane.place))});
    all = all ? b_.apply(Op::Or, {all, x}) : x;
  }
  if (!format.codebook) return all;
  loop::Value table = b_.constant(make_integer(DType::U8, 0), 16);
  for (int i = 0; i < std::ssize(*format.codebook); ++i)
    table = b_.insert(table, i, b_.constant(make_integer(DType::U8, (*format.codebook)[i] + zero)));
  return b_.bitcast(b_.look_up(table, b_.bitcast(all, DType::U8)), DType::U32);
}

}  // namespace trivet::cpu
