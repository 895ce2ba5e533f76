// From a config in the form of `transformers` to a graph.
#pragma once

#include <optional>

#include "frontend/json.h"
#include "graph/graph.h"
#include "trivet/trivet.hpp"

namespace trivet::zoo {

/// The weights are those in `folder`. Without one, they are made up.
Graph build_text_model(Json config, const std::optional<std::string>& folder,
                       const CompileOptions& options);

}  // namespace trivet::zoo
