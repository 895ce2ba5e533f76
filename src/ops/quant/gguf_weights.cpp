#include "ops/quant/gguf_weights.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "ir/primitives/block_weights.h"
#include "ops/quant/gguf.h"
#include "ops/quant/gguf_formats.h"

namespace trivet::ops {
namespace {

/// Enough for the codes of any format's block, and for a word that starts at the last of them.
using Numbers = std::array<uint8_t, 256 + 8>;

constexpr uint64_t each_byte = 0x0101010101010101;

/// The numbers in one byte, each in a byte of its own.
uint64_t spread(uint64_t byte, int64_t bits) {
  if (bits == 1)
    return ((byte * each_byte & 0x8040201008040201) + 0x7F * each_byte) >> 7 & each_byte;
  uint64_t all = 0;
  for (int64_t i = 0; i < 8 / bits; ++i) all |= (byte >> i * bits & ((1 << bits) - 1)) << 8 * i;
  return all;
}

/// Puts `count` numbers of a field into `to`, so many bits up. It takes eight at a time.
void add_field(const uint8_t* block, const BitField& field, int64_t count, int64_t place,
               uint8_t* to) {
  const auto add = [&](uint64_t numbers, int64_t length) {
    uint64_t old = 0;
    std::memcpy(&old, to, sizeof(old));
    old |= numbers << place;
    std::memcpy(to, &old, sizeof(old));
    to += length;
  };
  const uint64_t mask = ((1 << field.bits) - 1) * each_byte;
  const uint8_t* from = block + field.offset;
  for (const uint8_t* end = from + count * field.bits / 8; from < end; from += field.run) {
    if (field.run == 1) add(spread(*from, field.bits), 8 / field.bits);
    for (int64_t shift = 0; field.run > 1 && shift < 8; shift += field.bits) {
      for (int64_t i = 0; i < field.run; i += 8) {
        uint64_t bytes = 0;
        field.run < 8 ? std::memcpy(&bytes, from, 4) : std::memcpy(&bytes, from + i, 8);
        add(bytes >> shift & mask, std::min<int64_t>(field.run, 8));
      }
    }
  }
}

/// One block of a file, on its way into a group.
class Block {
 public:
  Block(const GgufFormat& format, const uint8_t* bytes, const GroupWriter& to)
      : format_(format), bytes_(bytes), to_(to), layout_(to.layout) {}

  void write() {
    write_scales();
    if (layout_.multipliers) write_multipliers();
    read(format_.codes, format_.elements());
    for (int64_t k = 0; k < format_.elements(); k += BlockLayout::run) {
      const auto run = std::span(numbers_).subspan(k).first<BlockLayout::run>();
      if (format_.values.bits == 8) std::ranges::for_each(run, [](uint8_t& x) { x ^= 128; });
      to_.set_codes(k, run);
    }
  }

 private:
  void read(const SplitField& field, int64_t count) {
    std::fill_n(numbers_.begin(), count + 8, 0);
    add_field(bytes_, field.low, count, 0, numbers_.data());
    add_field(bytes_, field.high, count, field.low.bits, numbers_.data());
  }

  void write_scales() const {
    const uint8_t* scale = bytes_ + format_.scale;
    if (format_.scales == GgufFormat::Scales::Exponent) {
      // The two least are denormal.
      const auto bfloat = static_cast<uint16_t>(*scale < 2 ? (*scale + 1) << 5 : (*scale - 1) << 7);
      return to_.set(layout_.scales, 0, &bfloat);
    }
    to_.set(layout_.scales, 0, scale);
    if (!layout_.minima) return;
    const uint8_t sign = layout_.multipliers ? 0x80 : 0;
    const std::array<uint8_t, 2> minimum{scale[2], static_cast<uint8_t>(scale[3] ^ sign)};
    to_.set(layout_.minima, 0, minimum.data());
  }

  void read_multipliers() {
    const SplitField& field = format_.multipliers;
    if (format_.values.nibbles)
      return read({{field.low.offset, 8, field.low.run}}, format_.blocks());
    if (format_.scales != GgufFormat::Scales::SixBits) {
      read(field, format_.blocks());
      for (int64_t i = 0; field.high.bits > 0 && i < format_.blocks(); ++i) numbers_[i] -= 32;
      return;
    }
    const uint8_t* from = bytes_ + field.low.offset;
    for (int i = 0; i < 8; ++i) {
      const int first = i / 4 * 8 + i % 4;
      numbers_[first] = from[i] & 63;
      numbers_[first + 4] = (from[8 + i % 4] >> i / 4 * 4 & 15) | from[i] >> 6 << 4;
    }
  }

  void write_multipliers() {
    read_multipliers();
    for (int64_t i = 0; i < format_.blocks(); ++i) {
      const int64_t k = i * format_.values.block;
      to_.set(layout_.multipliers, k, &numbers_[i]);
      if (layout_.minimum_multipliers && !format_.values.nibbles)
        to_.set(layout_.minimum_multipliers, k, &numbers_[format_.blocks() + i]);
    }
  }

  const GgufFormat& format_;
  const uint8_t* bytes_;
  const GroupWriter& to_;
  const BlockLayout& layout_;
  Numbers numbers_;
};

}  // namespace

Value gguf_weights(Graph& graph, const Constant& bytes, std::string_view format, int64_t depth) {
  const int64_t rows = bytes.shape()[0];
  const GgufFormat* form = find_gguf_format(format);
  if (form == nullptr)
    return decode_gguf(graph.constant(bytes.reshaped({bytes.size()})), format, {rows, depth});
  const int64_t blocks = depth / form->elements();
  require(depth % form->elements() == 0 && bytes.size() == rows * blocks * form->bytes,
          "{} bytes are not {} rows of {} in {}", bytes.size(), rows, depth, format);
  const auto open = [=]() -> BlockWeights::WriteGroup {
    return [=, all = bytes.load_unaligned()](const GroupWriter& to, int64_t row, int64_t group) {
      const auto* start = static_cast<const uint8_t*>(all.data());
      Block(*form, start + (row * blocks + group) * form->bytes, to).write();
    };
  };
  return BlockWeights::make({form->values, rows, depth}, open).add_to(graph);
}

}  // namespace trivet::ops
