// Constants whose codes of 2 or 4 bits share bytes along the last axis, low bits first. Like all
// transformations of constants, these are lazy.
#pragma once

#include "ir/graph/constant.h"

namespace trivet {

/// As the `unpack_bits` primitive.
Constant unpack_bits(const Constant& bytes, int64_t bits);

/// The inverse, for 4 bits. A row of an odd length ends in a 0.
Constant pack_nibbles(const Constant& codes);

}  // namespace trivet
