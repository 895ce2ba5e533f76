// Finds the few convolutions whose quantisation costs a model's outputs most.
#pragma once

#include <set>

#include "ir/graph/graph.h"
#include "trivet/trivet.hpp"

namespace trivet {

/// Their ids in the optimised `graph`, which has its `observed` nodes. It tries the `samples`.
std::set<size_t> find_sensitive_layers(const Graph& graph, const CompileOptions& options,
                                       std::vector<std::vector<Tensor>> samples);

}  // namespace trivet
