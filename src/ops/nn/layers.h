// The layers of networks, as frameworks define them. Images are channels-first here:
// [batch, channels, space...]. A bias may be null.
#pragma once

#include "ir/primitives/builder.h"

namespace trivet::ops {

Axes spatial_axes(Value x);

// The primitives are channels-last. The layout pass cancels these between one layer and the next.
Value channels_last(Value x);
Value channels_first(Value x);
/// A convolution's weights, in the order that `conv` takes.
Value taps_first(Value weights);

/// A vector, shaped to broadcast along the channels of `x`.
Value per_channel(Value vector, Value x);
Value add_bias(Value x, Value bias);

/// `weights` is [out, in].
Value dense(Value x, Value weights, Value bias);

/// `weights` is [out, in / groups, window...], and gives `window.size`.
Value convolution(Value x, Value weights, Value bias, const Window& window, int64_t groups);

/// What a pool does with a last window that hangs over the padded input. `Up` keeps it, provided
/// that it starts before the input ends.
enum class Rounding : uint8_t { Down, Up };

Value max_pool(Value x, const Window& window, Rounding rounding);
/// With `count_padding`, the window's own padding counts in the divisor. An overhang never does.
Value average_pool(Value x, const Window& window, Rounding rounding, bool count_padding);
/// The p-norm of each window.
Value lp_pool(Value x, const Window& window, Rounding rounding, int64_t p);

/// These leave each spatial axis with size 1.
Value global_max_pool(Value x);
Value global_average_pool(Value x);
Value global_lp_pool(Value x, int64_t p);

/// Each has an element per channel.
struct BatchNormWeights {
  Value gamma;  ///< Null for no scale.
  Value beta;
  Value mean;
  Value variance;
};

Value batch_norm(Value x, const BatchNormWeights& weights, double epsilon);

struct LayerNorm {
  Value result;
  Value mean;
  Value inverse_deviation;
};

/// Over `first_axis` and all after it.
LayerNorm layer_norm(Value x, Value scale, Value bias, int64_t first_axis, double epsilon);

}  // namespace trivet::ops
