// The forms that operators had before opset 7.
#pragma once

#include "frontend/onnx/node.h"

namespace trivet::onnx {

/// Restates the inputs and attributes of an older node as opset 7 would have them, so that no
/// converter need know of the legacy opsets. Does nothing to a newer node.
void upgrade_legacy_node(std::string_view op, NodeReader& node);

}  // namespace trivet::onnx
