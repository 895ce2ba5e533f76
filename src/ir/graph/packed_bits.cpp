#include "ir/graph/packed_bits.h"

#include "support/memory.h"

namespace trivet {
namespace {

template <class Byte, int bits>
void unpack(const Tensor& bytes, std::byte* to) {
  constexpr int per_byte = 8 / bits;
  auto* code = reinterpret_cast<Byte*>(to);
  for (const Byte byte : bytes.values<Byte>()) {
    for (int i = 1; i <= per_byte; ++i)
      *code++ = static_cast<Byte>(static_cast<Byte>(byte << (8 - i * bits)) >> (8 - bits));
  }
}

Constant unpacked(const Constant& bytes, int64_t bits) {
  std::vector<int64_t> shape = bytes.shape();
  shape.back() *= 8 / bits;
  const auto of_signed = bits == 4 ? unpack<int8_t, 4> : unpack<int8_t, 2>;
  const auto of_unsigned = bits == 4 ? unpack<uint8_t, 4> : unpack<uint8_t, 2>;
  const auto fill = bytes.dtype() == DType::I8 ? of_signed : of_unsigned;
  return {bytes.dtype(), shape, [bytes, fill](std::byte* to) { fill(bytes.load(), to); }};
}

Constant with_two_to_a_byte(const Constant& codes) {
  std::vector<int64_t> shape = codes.shape();
  const int64_t length = shape.back();
  shape.back() = ceil_div(length, int64_t{2});
  return {codes.dtype(), shape, [codes, length](std::byte* to) {
            const Tensor all = codes.load();
            const auto* row = static_cast<const std::byte*>(all.data());
            for (const std::byte* end = row + all.size(); row != end; row += length) {
              for (int64_t i = 0; i < length / 2; ++i)
                to[i] = (row[2 * i] & std::byte{15}) | row[2 * i + 1] << 4;
              to += length / 2;
              if (length % 2 != 0) *to++ = row[length - 1] & std::byte{15};
            }
          }};
}

}  // namespace

Constant unpack_bits(const Constant& bytes, int64_t bits) {
  return bytes.by_columns([&](const Constant& block) { return unpacked(block, bits); });
}

Constant pack_nibbles(const Constant& codes) { return codes.by_columns(with_two_to_a_byte, 2); }

}  // namespace trivet
