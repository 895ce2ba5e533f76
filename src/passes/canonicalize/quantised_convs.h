// What `find_quantised_layers` makes of the windows that slide over quantised images.
#pragma once

#include <optional>

#include "ir/primitives/quantised.h"

namespace trivet {

/// `conv` as exact sums of centred codes, times their scales. Null if it is to stay as it is.
///
/// With `keeps_codes` and constant weights, those sums are one `is_integer_conv`. A depthwise
/// layer's are taken in float32, which holds them too, and which multiplies single numbers sooner.
Value convolve_codes(const Node& conv, const Quantised& x, const Quantised& weights,
                     bool keeps_codes);

/// `conv` of a float `image` by a `dequantise` node, if a kernel can read those weights as they are
/// and that saves memory. Otherwise null.
Value convolve_floats(const Node& conv, Value image, const Quantised& weights);

/// The result of `node`, if that is a max pool that can pick among the codes of `x`.
std::optional<Quantised> max_pool_codes(const Node& node, const Quantised& x);

}  // namespace trivet
