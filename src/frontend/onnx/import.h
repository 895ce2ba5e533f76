// The ONNX front end.
#pragma once

#include <string>
#include <vector>

#include "ir/graph/graph.h"
#include "support/memory.h"
#include "trivet/trivet.hpp"

namespace trivet {

/// Large weights stay in `model`'s bytes, which the graph keeps alive. `path` is where the model
/// came from, for its external data; it is empty for a model in memory. Those of `inner_values`
/// that the main graph has become outputs, after its own.
Graph import_onnx(const SharedBytes& model, const std::string& path, const CompileOptions& options,
                  const std::vector<std::string>& inner_values);

}  // namespace trivet
