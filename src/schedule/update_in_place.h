// Has a state's next value made where the state lies, if that only appends to it or scatters into
// it, and nothing else reads it as it was. Only `concat_in_place` may follow.
//
// With a state from "past" to "y", it turns
//   y = concat(past, x, axis=[1])
// into
//   copy = reshape(x, shape=[2,n])
//   y = concat(past, copy, axis=[1], in_place=[1])
#pragma once

#include "ir/graph/graph.h"

namespace trivet {

Graph update_in_place(const Graph& graph);

/// After that pass, the nodes that make a state's next value in place, from that one back to its
/// input. Empty for a state that is replaced.
Values updates_in_place(const Graph& graph, const StatePair& state);

/// The one axis along which those all work, if the state can lie in pages of it.
std::optional<int64_t> paged_axis(const Values& updates, const StatePair& state);

}  // namespace trivet
