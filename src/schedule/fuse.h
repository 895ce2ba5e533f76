// Fusion. It turns
//   p = matmul(x, w)
//   a = add(p, bias)
//   y = tanh(a)
// into one group, whose kernel stores only its result:
//   y = group(x, w, bias) { p = matmul(x, w)  a = add(p, bias)  y = tanh(a) }
#pragma once

#include <vector>

#include "schedule/group.h"
#include "schedule/rules.h"

namespace trivet {

/// Decides which values are materialised, and gives each a group that computes it from other
/// materialised values, in an order that can be run. Needs a graph without dead nodes. Unless
/// `enabled`, every node is a group of its own. A concat in place is materialised, but has no
/// group.
std::vector<Group> fuse(const Graph& graph, const ScheduleRules& rules, bool enabled);

}  // namespace trivet
