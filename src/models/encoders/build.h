// From a config in the form of `transformers` to a graph.
#pragma once

#include <string>

#include "io/json.h"
#include "models/sentences/sentence_model.h"
#include "trivet/trivet.hpp"

namespace trivet::models {

/// The values of `model_type`.
std::vector<std::string> encoder_types();

/// With made-up weights.
Graph build_text_model(Json config, const CompileOptions& options);

/// With the config and the weights of a checkpoint.
Graph import_text_model(const SentenceModel& checkpoint, const CompileOptions& options);

}  // namespace trivet::models
