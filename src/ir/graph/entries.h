// A graph may hold several entry points, which share nothing but constants. The passes see them
// together, so that each weight is transformed once. They come apart before they are scheduled.
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

/// The main one has the empty name, and comes first if it has any outputs.
std::vector<std::string> entry_names(const Graph& graph);

/// The graph of one entry point, with the inputs, states and checks that belong to it.
Graph select_entry(const Graph& graph, const std::string& entry);

/// For tools that look at one graph.
Graph first_entry(Graph graph);

}  // namespace trivet
