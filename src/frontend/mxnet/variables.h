// A symbol does not say which of its variables are inputs. Those that have a tensor are weights.
#pragma once

#include <map>
#include <string>

#include "frontend/mxnet/symbol.h"
#include "ir/graph/graph.h"
#include "trivet/trivet.hpp"

namespace trivet::mxnet {

/// Adds the inputs and the weights to `graph`, and returns them by name. The weights come from
/// `options.params`, and any others from the `.params` of the highest epoch beside `path`.
std::map<std::string, Value> declare_variables(Graph& graph, const Symbol& symbol,
                                               const std::string& path,
                                               const CompileOptions& options);

}  // namespace trivet::mxnet
