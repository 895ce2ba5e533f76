// Matmuls whose weights stay in a BlockFormat. A graph spells one as
//
//   matmul(round_blocks(x), transpose(unpack_blocks(packed)))
//
// where the rounding is optional, and a back end lowers all of that to `block_matmul`.
#pragma once

#include "ir/primitives/block_format.h"
#include "ir/primitives/builder.h"

namespace trivet {

namespace attr {

struct UnpackBlocks {
  BlockFormat format;
  int64_t columns = 0;
  int64_t depth = 0;
  Fields fields();
};

struct RoundBlocks {
  int64_t block = 32;
  Fields fields() { return {{"block", &block}}; }
};

struct BlockMatmul {
  BlockFormat format;
  int64_t columns = 0;
  std::optional<int64_t> row_block;  ///< If set, the rows are rounded first, in such blocks.
  Fields fields();
};

}  // namespace attr

namespace prim {
/// attr::UnpackBlocks: the float32 [columns, depth] that uint32 of BlockLayout's shape hold.
extern const Primitive unpack_blocks;
/// attr::RoundBlocks: float32 by way of int8, with a scale for each block of a row that makes its
/// largest magnitude 127.
extern const Primitive round_blocks;
/// attr::BlockMatmul: (float32 rows, packed weights). The rows are whole groups long.
extern const Primitive block_matmul;
}  // namespace prim

inline bool rounds_rows(const Node& node) {
  return node.is(prim::block_matmul) && node.as<attr::BlockMatmul>().row_block;
}

namespace ops {
Value round_blocks(Value x, int64_t block);
}

}  // namespace trivet
