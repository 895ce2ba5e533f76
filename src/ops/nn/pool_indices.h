// Where a max pool found its maxima, and putting them back there. Images are channels-first, and an
// index counts the elements of the whole unpooled tensor.
#pragma once

#include "ir/primitives/builder.h"

namespace trivet::ops {

/// How an index counts the spatial axes. The batch and the channels come first in both.
enum class SpaceOrder : uint8_t { RowMajor, ColumnMajor };

/// The index of the first element under each window that equals `pooled`, the max pool of `x`.
Value max_pool_indices(Value x, Value pooled, const Window& window, SpaceOrder order);

/// Zeros of the given shape, with each element of `pooled` at its row-major index.
Value max_unpool(Value pooled, Value indices, const Dims& shape);

}  // namespace trivet::ops
