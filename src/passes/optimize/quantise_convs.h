// What `precision="int8"` does to convolutions: it makes an `is_integer_conv` of each that the back
// end would compute sooner so. The weights get a scale for each output channel.
//
// An image that calibration has `observed` is rounded by fixed steps, as early as it can be: before
// the max pools and concats that make it. Residuals and pools then read those codes too. A layer
// that it has found sensitive stays in float.
//
// Any other image is rounded as the model runs, by its own range. That suits feature maps, but not
// a model's raw input, nor a sequence that may be padded. So those layers stay in float. So do the
// first few, whose errors all the later ones magnify.
#pragma once

#include "passes/optimize/quantise_layers.h"

namespace trivet {

/// Whether `node` is a float32 convolution with constant weights that an integer GEMM could take.
bool can_quantise_conv(const Node& node);

/// The multiply-adds of such a node.
double work_of_conv(const Node& conv);
/// How many of those may stay in float for accuracy's sake: a tenth of all.
double work_to_spare(const Graph& graph);

/// It leaves no `observed` node.
Graph quantise_convs(const Graph& graph, const Quantisation& how);

}  // namespace trivet
