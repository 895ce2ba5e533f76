// The half of fusion that decides which values are stored, and which are computed where they are
// read.
#pragma once

#include <map>

#include "ir/graph/graph.h"

namespace trivet {

/// A shape that a group can run over, since it covers the group's result once and only once.
struct Frame {
  Dims shape;
  Dims index;                      ///< In terms of the variables of the group's result.
  std::vector<const Node*> views;  ///< The invertible views on the way, from the result's end.
};

/// The nodes to store, by id, each with the frame that its kernel runs over.
using Stored = std::map<size_t, Frame>;

/// For each node, whether it leaves the kernels: the caller or control flow sees it, as plain rows.
std::vector<bool> find_exposed(const Graph& graph);

/// For each node, whether it must be stored as rows: it is exposed, or a concat in place, or a part
/// of one.
std::vector<bool> find_pinned(const Graph& graph);

Stored choose_stored(const Graph& graph);

}  // namespace trivet
