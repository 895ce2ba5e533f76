// Vector code that gives uint8 codes.
#pragma once

#include "ir/loop/builder.h"

namespace trivet {

/// What `ops::quantise` makes of float32 `steps`. The codes come as `type`: uint8, or float32.
loop::Value round_to_codes(loop::Builder& b, const loop::Value& steps, int64_t zero, DType type);

/// On a CPU, each code's entry in a `table` of 256.
loop::Value map_codes(loop::Builder& b, const loop::Value& codes, std::span<const int64_t> table);

}  // namespace trivet
