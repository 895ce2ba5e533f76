// Fusing attention, so that its scores are never stored. The primitive takes in the group that
// makes them:
//   y = group(q, k, mask, v) { matmul, add, attention }
//
// Whatever else a model does to whole rows between two matmuls is told by its structure. That turns
// three groups
//   scores = group(q, k) { matmul }
//   weights = group(scores, mask) { add, reduce_max, sub, exp, reduce_add, div }
//   y = group(weights, v) { matmul }
// into one, which stores neither the scores nor the weights:
//   y = group(q, k, mask, v) { matmul, add, reduce_max, sub, exp, reduce_add, div, matmul }
#pragma once

#include <map>
#include <vector>

#include "schedule/materialise.h"
#include "schedule/rules.h"

namespace trivet {

/// Takes those scores and weights out of `materialised`.
void chain_attention(const Graph& graph, const ScheduleRules& rules, Materialised& materialised);

/// For each node, whether it is a few cheap operations on values that are spread along its last two
/// axes, as padding, length and causal masks are. Materialised, it would grow with the length's
/// square.
std::vector<bool> find_masks(const Graph& graph);

}  // namespace trivet
