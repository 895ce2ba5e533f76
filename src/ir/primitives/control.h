// The primitives of control flow. They have no kernels: the program carries them out. Front ends
// use control.h instead.
#pragma once

#include "ir/graph/graph.h"

namespace trivet {
namespace prim {

/// (x); position, sign, defines. Sets the one dim that it defines to an element of an integer or
/// bool tensor, times the sign, clamped to [0, max_dim].
extern const Primitive read_size;

/// (the first region's inputs, the second's); condition, shapes, defines. Runs the first region if
/// the condition is positive, else the second. `shapes` holds all the results' shapes, end to end.
/// A dim there that the node defines is taken from the region that ran.
extern const Primitive branch;

/// (the first state, the body's other inputs); carried, count, again, shapes, defines. The body's
/// first `carried` outputs are the next state, and each of the others is stacked. `again` is a dim
/// of the body's, which ends the loop unless it is positive. The first dim defined is the number
/// of iterations done; the others are the dims of the state that change, and those of the rows
/// that only the body knows.
extern const Primitive loop;

}  // namespace prim

/// Whether `size` is one of those that the control node defines.
bool defines(const Node& node, const Dim& size);

/// What must hold after each iteration of a loop, for its rows to be stacked.
std::vector<DimRule> row_rules(const Node& loop);

/// The graph's checks, by the id of the first node before which all their dims have values.
std::map<size_t, std::vector<DimCheck>> checks_by_place(const Graph& graph);

}  // namespace trivet
