// Composites that repeat, mirror or mask elements by their coordinates.
#pragma once

#include "ir/primitives/builder.h"

namespace trivet::ops {

/// As NumPy's `tile`, with a count for each axis.
Value tile(Value x, const Dims& repeats);

/// What lies beyond the ends of `abc`.
enum class Border : uint8_t {
  Edge,     ///< aa|abc|cc
  Reflect,  ///< cb|abc|ba
  Wrap,     ///< bc|abc|ab
};

/// Pads `x` with its own elements, by any amount. A negative one crops, before anything is padded.
Value pad_with_copies(Value x, const Dims& before, const Dims& after, Border border);

/// Reverses the first `lengths[i]` elements along `time_axis` of entry i along `batch_axis`.
Value reverse_sequences(Value x, Value lengths, int64_t batch_axis, int64_t time_axis);

// `diagonal` is an int64 scalar, which counts up from the main diagonal of the last two axes.

/// `x`, with zeros below the diagonal.
Value upper_triangle(Value x, Value diagonal);
/// `x`, with zeros above the diagonal.
Value lower_triangle(Value x, Value diagonal);
/// A bool matrix of `like`'s shape that is true on the diagonal.
Value eye_like(Value like, Value diagonal);

/// Adds an axis of `depth` that is true at each of the int64 `indices`, if that is in [0, depth).
Value one_hot(Value indices, const Dim& depth, int64_t axis);

}  // namespace trivet::ops
