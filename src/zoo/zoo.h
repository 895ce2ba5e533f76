// Built-in networks, with seeded random weights.
#pragma once

#include <string>

#include "graph/graph.h"
#include "trivet/trivet.hpp"

namespace trivet {

/// `name` is one of `zoo_names()`; any other is an InputError that lists them.
Graph build_zoo_network(const std::string& name, const CompileOptions& options);

}  // namespace trivet
