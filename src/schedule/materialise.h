// The half of fusion that decides which values are materialised, and which are computed where they
// are read.
#pragma once

#include <map>

#include "ir/graph/graph.h"

namespace trivet {

/// An iteration domain: a shape that a group can run over, since it covers the group's result once
/// and only once.
struct Domain {
  Dims shape;
  Dims index;                      ///< In terms of the variables of the group's result.
  std::vector<const Node*> views;  ///< The invertible views on the way, from the result's end.
  /// Set for a side result: the id of the later node whose group stores it too.
  std::optional<size_t> stored_with;
  /// Then it has no group. The one that stores the value that it is the maximum of keeps it.
  bool is_running_maximum = false;
};

/// The nodes to materialise, by id, each with the domain that its kernel runs over.
using Materialised = std::map<size_t, Domain>;

/// For each node, whether it must be materialised as rows: it escapes, or is made in place,
/// or is a part of a concat that is.
std::vector<bool> find_pinned(const Graph& graph);

/// The nodes that the group of `root` computes, and the materialised ones that it reads, in order.
Values members_of(Value root, const Materialised& materialised);

class ScheduleRules;

Materialised choose_materialised(const Graph& graph, const ScheduleRules& rules);

}  // namespace trivet
