// The primitives of control flow. They have no kernels: the program carries them out. Front ends
// use ops/control/control.h instead.
#pragma once

#include "ir/graph/graph.h"

namespace trivet {
namespace attr {

struct ReadSize {
  int64_t position = 0;
  int64_t sign = 1;
  Dim defines;
  Fields fields() { return {{"position", &position}, {"sign", &sign}, {"defines", &defines}}; }
};

struct Branch {
  Dim condition;
  Dims shapes;   ///< Of all the results, end to end.
  Dims defines;  ///< The dims in `shapes` that are taken from the region that ran.
  Fields fields() {
    return {{"condition", &condition}, {"shapes", &shapes}, {"defines", &defines}};
  }
};

struct Loop {
  /// So many of the body's first outputs are the next state. Each of the others is stacked.
  int64_t carried = 0;
  Dim count;
  Dim again;    ///< A dim of the body's, which ends the loop unless it is positive.
  Dims shapes;  ///< Of all the results, end to end.
  /// The number of iterations done; then the dims of the state that change, and those of the rows
  /// that only the body knows.
  Dims defines;
  Fields fields() {
    return {{"carried", &carried},
            {"count", &count},
            {"again", &again},
            {"shapes", &shapes},
            {"defines", &defines}};
  }
};

}  // namespace attr

namespace prim {

/// attr::ReadSize: (x). Sets the dim that it defines to an element of an integer or bool tensor,
/// times the sign, clamped to [0, max_dim].
extern const Primitive read_size;

/// attr::Branch: (the first region's inputs, the second's). Runs the first region if the condition
/// is positive, and else the second.
extern const Primitive branch;

/// attr::Loop: (the first state, the body's other inputs).
extern const Primitive loop;

}  // namespace prim

/// Whether `size` is one of those that the control node defines.
bool defines(const Node& node, const Dim& size);

/// What must hold after each iteration of a loop, for its rows to be stacked.
std::vector<DimRule> row_rules(const Node& loop);

/// The graph's checks, by the id of the first node before which all their dims have values.
std::map<size_t, std::vector<DimCheck>> checks_by_place(const Graph& graph);

}  // namespace trivet
