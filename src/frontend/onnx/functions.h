// Model-local functions. Each call is converted in place, with its own attributes.
#pragma once

#include "frontend/onnx/proto.h"

namespace trivet::onnx {

/// The function that `node` calls, or null.
const FunctionProto* find_function(const ModelProto& model, const NodeProto& node);

/// The function's nodes, with the attributes that they refer to filled in from `call`.
std::vector<NodeProto> instantiate(const FunctionProto& function, const NodeProto& call);

}  // namespace trivet::onnx
