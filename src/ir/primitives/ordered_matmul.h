// The lowered form of a matmul of bytes, in which each panel of weights has the steps of K in an
// order of its own. The order keeps the sums of short streaks of steps within 16 bits.
#pragma once

#include "ir/primitives/attributes.h"

namespace trivet {

namespace attr {
struct OrderedMatmul {
  Packing packing;
  /// Of each so many steps, the products of the first halves, and those of the second halves, add
  /// up to an int16 whatever the rows are.
  int64_t streak = 1;
  Fields fields() {
    return {{"columns", &packing.columns}, {"kr", &packing.kr}, {"streak", &streak}};
  }
};
}  // namespace attr

namespace prim {
/// attr::OrderedMatmul: (uint8 rows, packed int8 weights, order), with int32 sums. A step is `kr`
/// neighbours along K. The order is int16 [panels, steps], and says which step of the rows each
/// step of a panel meets. One may come up several times, with parts of its int8 weights.
extern const Primitive ordered_matmul;
}  // namespace prim

}  // namespace trivet
