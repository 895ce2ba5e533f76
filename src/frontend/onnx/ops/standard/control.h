// The operators with subgraphs. Their table is in control.cpp.
#pragma once

#include "frontend/onnx/node.h"

namespace trivet::onnx {

Items convert_if(NodeReader& node);
Items convert_loop(NodeReader& node);

Items items_of(const Values& tensors);
Values tensors_of(const Items& items, size_t begin, size_t end);

}  // namespace trivet::onnx
