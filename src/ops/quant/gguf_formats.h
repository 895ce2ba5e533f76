// Where each of GGUF's block formats has its fields. Both the decoder that runs in a graph and the
// packer of constant weights go by these descriptions.
#pragma once

#include <string_view>

#include "ir/primitives/block_format.h"

namespace trivet::ops {

/// Numbers of a few bits each. In each `run` of bytes, the low bits of all come first.
struct BitField {
  int64_t offset = 0;
  int64_t bits = 0;  ///< 0 if there is no such field.
  int64_t run = 1;
};

/// Numbers whose low and high bits lie apart.
struct SplitField {
  BitField low;
  BitField high;
};

struct GgufFormat {
  enum class Scales : uint8_t {
    Plain,
    Exponent,  ///< The scale is 2^(byte - 128).
    /// Eight multipliers for the scale and eight for the minimum, of 6 bits each, share 12 bytes.
    SixBits,
  };

  std::string_view name;
  int64_t bytes;  ///< Of what GGUF calls a block, which is one group of `values`.
  BlockFormat values;
  SplitField codes;   ///< Whole bytes are signed.
  int64_t scale = 0;  ///< Its offset. A minimum follows it, negated if there are multipliers.
  /// Those of 6 bits are 32 too large. Any for the minimum follow those for the scale.
  SplitField multipliers;
  Scales scales = Scales::Plain;

  int64_t elements() const { return values.super_block.value_or(values.block); }
  int64_t blocks() const { return elements() / values.block; }
};

/// Null for one whose values no BlockFormat holds in about as few bytes.
const GgufFormat* find_gguf_format(std::string_view name);

/// Twice the values of the 4-bit float E2M1.
const Integers& doubled_e2m1();

}  // namespace trivet::ops
