// The steps into and out of 8-bit codes, once they are written out as elementwise work.
#pragma once

#include <optional>

#include "ir/graph/graph.h"

namespace trivet {

inline bool are_codes(Value x) { return is_integer(x.dtype()) && size_of(x.dtype()) == 1; }

/// What `ops::quantise` makes of float32 `steps`, with one constant zero.
struct Rounding {
  static std::optional<Rounding> of(Value codes);

  Value steps;
  int64_t zero = 0;
};

/// The codes that `x` is the float32 of, less a constant zero and times a constant scale, if it has
/// those. Otherwise null.
Value decoded_codes(Value x);

/// Whether `node` convolves two `dequantise` nodes that have no scales.
bool is_integer_conv(const Node& node);
bool has_integer_convs(const Graph& graph);

}  // namespace trivet
