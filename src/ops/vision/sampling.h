// Composites that read an image at positions that are data. Images are channels-first, and a
// position's coordinates are listed from the last axis to the first unless stated.
#pragma once

#include "ops/vision/interpolation.h"

namespace trivet::ops {

/// What lies beyond an image.
enum class Beyond : uint8_t { Zeros, Border, Reflection };

/// What the coordinates -1 and 1 stand for: the outer pixels' edges, or their centres.
enum class GridEnds : uint8_t { Edges, Centres };

/// `grid` is [batch, space..., coordinates], and gives the result its space.
Value grid_sample(Value x, Value grid, Interpolation kind, Beyond beyond, GridEnds ends);

/// The grid that each of the affine maps `theta`, [batch, n, n + 1], makes of an even one.
Value affine_grid(Value theta, const Dims& space, GridEnds ends);

/// As `convolution`, but each tap is moved by `offsets` and, unless that is null, scaled by `mask`.
/// Their channels are [offset_groups, taps, axes], first axis first, and [offset_groups, taps].
Value deformable_convolution(Value x, Value weights, Value offsets, Value mask,
                             const Window& window, int64_t groups, int64_t offset_groups);

/// Rectangles in two-dimensional images.
struct Boxes {
  Value corners;  ///< [count, 4]: the first corner, then the last, in pixels.
  Value images;   ///< [count]: their positions in the batch.
};

// These two cut each box into `bins`, and give [count, channels, bins...].

/// Averages each bin's samples, of which there are `samples` along each axis, or for 0 about one
/// per pixel. With `Op::Max`, it takes the greatest weighted pixel of any sample.
Value roi_align(Value x, const Boxes& boxes, const Dims& bins, int64_t samples, Op op);
/// The greatest of the whole pixels that each bin touches, or 0 if there are none.
Value max_roi_pool(Value x, const Boxes& boxes, const Dims& bins);

}  // namespace trivet::ops
