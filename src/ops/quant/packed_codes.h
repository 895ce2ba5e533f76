// Small unsigned numbers, stored several to a word.
#pragma once

#include "ir/primitives/builder.h"

namespace trivet::ops {

/// Each `group` of codes are the digits of a number in base `radix`, which takes as few bits as
/// hold any such number. Digits and bits both run from the least significant.
struct Packing {
  int64_t radix;
  int64_t group;
};

/// Packs uint8 codes along `axis` into words of `type`. The last word is filled with zeros.
Value pack_codes(Value codes, int64_t axis, const Packing& packing, DType type);
/// The `count` uint8 codes that `words` hold along `axis`.
Value unpack_codes(Value words, int64_t axis, const Packing& packing, const Dim& count);

}  // namespace trivet::ops
