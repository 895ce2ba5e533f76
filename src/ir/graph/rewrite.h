// Rebuilding a graph node by node. Every graph pass is a rule for this.
#pragma once

#include <functional>

#include "ir/graph/graph.h"

namespace trivet {

/// Given a node of the old graph and its operands in the new one, builds its replacement. A null
/// Value keeps the node as it is.
using Rule = std::function<Value(Graph& out, const Node& node, const Values& operands)>;

/// Visits operands before their users, and leaves out what no output needs. Inputs are all kept,
/// and the rule does not see them. New nodes inherit the source of the node that they replace.
Graph rewrite(const Graph& graph, const Rule& rule);

Graph remove_dead_nodes(const Graph& graph);

/// A step of the pipeline. It takes a graph without dead nodes, and may leave some.
struct Pass {
  static constexpr int never = 4;  ///< Above every `opt_level`.

  std::string_view name;
  int level;  ///< The lowest `opt_level` that has it.
  std::function<Graph(const Graph&)> run;
};

/// Calls `visit` with each node of the graph, and of the regions in it.
void for_all_nodes(const Graph& graph, const std::function<void(const Node&)>& visit);

}  // namespace trivet
