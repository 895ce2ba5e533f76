#pragma once

#include <vector>

#include "schedule/group.h"
#include "target/target.h"

namespace trivet {

/// Decides which values are materialised, and gives each a group that computes it from other
/// materialised values, in an order that can be run. Needs a graph without dead nodes. Unless
/// `enabled`, every node is a group of its own. A concat in place is materialised, but has no
/// group.
std::vector<Group> fuse(const Graph& graph, const Target& target, bool enabled);

}  // namespace trivet
