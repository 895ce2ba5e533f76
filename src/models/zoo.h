// The networks that Trivet defines itself.
#pragma once

#include <string>

#include "ir/graph/graph.h"
#include "trivet/trivet.hpp"

namespace trivet {

/// With seeded random weights. `name` is one of `zoo_names()`; any other is an InputError that
/// lists them.
Graph build_zoo_network(const std::string& name, const CompileOptions& options);

}  // namespace trivet
