// What `precision="int8"` does to convolutions: it makes an `is_integer_conv` of each that the back
// end would compute sooner so. The weights get a scale for each output channel.
//
// An image that calibration has `observed` is rounded by fixed steps, as early as it can be: before
// the max pools and concats that make it. Residuals and pools then read those codes too. The few
// layers that would lose much more than the others stay in float.
//
// Any other image is rounded as the model runs, by its own range. That suits feature maps, but not a
// model's raw input, nor a sequence that may be padded. So those layers stay in float.
#pragma once

#include "passes/optimize/quantise_layers.h"

namespace trivet {

/// Whether `node` is a float32 convolution with constant weights that an integer GEMM could take.
bool can_quantise_conv(const Node& node);

/// It leaves no `observed` node.
Graph quantise_convs(const Graph& graph, const Quantisation& how);

}  // namespace trivet
