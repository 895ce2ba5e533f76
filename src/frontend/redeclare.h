// A finished graph as a source: the user's options, applied to its inputs and weights once more.
#pragma once

#include "ir/graph/graph.h"
#include "trivet/trivet.hpp"

namespace trivet {

/// Whether a copy's constants still read from where the original's do, such as a mapped file.
enum class Elements : uint8_t { Shared, Copied };

/// A copy of `graph` under `shapes`, `dims`, `dtypes`, `params` and `keep_inputs`. The options may
/// fix and rename its named dims, but cannot change one that it has as a number.
Graph redeclare(const Graph& graph, const CompileOptions& options,
                Elements elements = Elements::Shared);

}  // namespace trivet
