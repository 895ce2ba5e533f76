// The MXNet front end.
#pragma once

#include <string>
#include <string_view>

#include "ir/graph/graph.h"
#include "trivet/trivet.hpp"

namespace trivet {

/// Whether `text` starts as a JSON object does. No other kind of source starts so.
bool is_mxnet_symbol(std::string_view text);

/// `path` is where the symbol came from, for the weights beside it. It is empty for one in memory.
Graph import_mxnet(std::string_view text, const std::string& path, const CompileOptions& options);

}  // namespace trivet
