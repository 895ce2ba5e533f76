// The option `state`, which works on any source.
#pragma once

#include "ir/graph/graph.h"
#include "trivet/trivet.hpp"

namespace trivet {

/// Has `import` read the source without the first values of states among its `params`, and then
/// pairs its inputs and outputs. A pair that fits nothing is an InputError.
Graph import_with_state(const CompileOptions& options,
                        const std::function<Graph(const CompileOptions&)>& import);

}  // namespace trivet
