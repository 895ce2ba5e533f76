// What the options say of how results may be rounded.
#pragma once

#include <optional>

#include "support/dtype.h"

namespace trivet {

struct Numerics {
  std::optional<DType> half;  ///< The 16-bit type that `precision` asks for, if it asks for one.
  bool fast_math = false;
  /// A row's sums are taken in the same order, however many rows there are, and however many zeros
  /// end it. Once activations are rounded to integers, a last bit can grow to a whole step. And
  /// a text must not depend on the pieces in which it reached a cache.
  bool batch_invariant = false;
  /// Whether attention may round the operands of its matmuls to bfloat16.
  bool rounds_attention = false;
  /// Whether a matmul may give NaN for a row that has an infinity. In an encoder, the next layer
  /// norm would anyway.
  bool may_lose_infinities = false;
};

}  // namespace trivet
