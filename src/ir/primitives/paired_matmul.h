// The lowered form of a float32 matmul that takes a quarter fewer multiplications, by Winograd's
// inner product of 1968:
//
//   a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1
//
// Summed along K, the last two terms belong to a row and to a column, and so cost next to nothing.
#pragma once

#include "ir/primitives/attributes.h"

namespace trivet {

/// Of each so many steps of K, the first two are a pair. The others are multiplied as usual.
inline constexpr int steps_per_pair = 4;

namespace attr {
struct PairedMatmul {
  Packing packing;
  Fields fields() { return {{"columns", &packing.columns}}; }
};
}  // namespace attr

namespace prim {
/// attr::PairedMatmul: (rows, packed weights, terms). The terms are each column's sum of b0 b1, and
/// then a typical column's norm. A sum of a and b keeps the digits of both only if they are alike
/// in size, so a kernel scales each row to that norm. It means what `matmul` does, but a row whose
/// squares are not finite gives NaN.
extern const Primitive paired_matmul;
}  // namespace prim

}  // namespace trivet
