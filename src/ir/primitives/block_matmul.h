// The lowered form of a matmul whose weights stay codes, with a zero and a scale for each block of
// K in each column.
#pragma once

#include "ir/primitives/attributes.h"

namespace trivet {

namespace attr {
struct BlockMatmul {
  Packing packing;
  int64_t bits = 8;
  int64_t block = 1;
  bool rounded = false;           ///< As in attr::Dequantise.
  std::optional<int64_t> streak;  ///< As in attr::OrderedMatmul, of the codes less their zeros.
  Fields fields() {
    return {{"columns", &packing.columns}, {"kr", &packing.kr}, {"bits", &bits}, {"block", &block},
            {"rounded", &rounded},         {"streak", &streak}};
  }
};
}  // namespace attr

namespace prim {
/// attr::BlockMatmul: (rows, codes, zeros, scales), and then the rows' own scales if they are codes
/// too, with one for each block.
///
/// The codes are packed uint8. With 4 bits, a byte has the codes of two neighbouring steps of the
/// microkernel, which are `kr` apart along K. The zeros and the scales are [1, panels, blocks,
/// width], where any axis may be 1.
extern const Primitive block_matmul;
}  // namespace prim

/// The numbers of its operands.
namespace block_operand {
inline constexpr int zeros = 2;
inline constexpr int scales = 3;
inline constexpr int row_scales = 4;
}  // namespace block_operand

/// The code that stands for 0 in its rows. Unsigned ones are offset.
inline int64_t zero_of_rows(DType type) { return type == DType::U8 ? 128 : 0; }

/// The index into its zeros or its scales, which have `shape`.
Dims block_index(const Dims& shape, const Dim& panel, const Dim& block, const Dim& column);

}  // namespace trivet
