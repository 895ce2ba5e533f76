// A decoder's checkpoint as a graph, with up to two entry points over its weights. The main one is
// the forward pass of `transformers`, and the other is what a generator runs.
#pragma once

#include "io/json.h"
#include "ir/graph/graph.h"
#include "trivet/trivet.hpp"

namespace trivet::models {

/// The `model_type` of `config` is one of `decoder_types()`.
Graph import_decoder(const std::string& folder, const Json& config, const CompileOptions& options);

}  // namespace trivet::models
