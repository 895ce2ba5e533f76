// Composites that build an image out of a patch for each pixel of a smaller one. Images are
// channels-first, as in layers.h.
#pragma once

#include "ir/primitives/builder.h"

namespace trivet::ops {

/// The transpose of `convolution`. `weights` is [in, out / groups, window...]. The window's padding
/// is cut off the result, and a negative amount after it extends the result.
Value transposed_convolution(Value x, Value weights, Value bias, const Window& window,
                             int64_t groups);

/// Adds up [batch, channels * taps, positions] in an image of `space`, over which `window` slides.
Value add_patches(Value patches, const Dims& space, const Window& window);

/// Whether a depth runs as [block..., channels] or as [channels, block...].
enum class BlockOrder : uint8_t { ChannelsLast, ChannelsFirst };

/// Spreads each pixel's depth over `block` pixels along each spatial axis, and back.
Value depth_to_space(Value x, int64_t block, BlockOrder order);
Value space_to_depth(Value x, int64_t block, BlockOrder order);

}  // namespace trivet::ops
