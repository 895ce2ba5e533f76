// What the kinds of convolution share.
#pragma once

#include "frontend/onnx/node.h"
#include "ir/primitives/primitives.h"

namespace trivet::onnx {

/// From `kernel_shape`, `strides`, `dilations`, `pads` and `auto_pad`.
Window read_conv_window(NodeReader& node, Value x, Value weights);

}  // namespace trivet::onnx
