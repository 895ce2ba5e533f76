#pragma once

#include <map>

#include "ir/graph/graph.h"

namespace trivet::cpu {

/// By id, the elements to leave free after each row of a value, so that its rows do not compete for
/// the same few sets of a cache. Rows of 1,024 floats then lie 1,040 apart.
std::map<size_t, int64_t> pad_rows(const Graph& graph);

}  // namespace trivet::cpu
