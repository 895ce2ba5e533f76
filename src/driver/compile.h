#pragma once

#include "driver/pipeline.h"
#include "support/memory.h"
#include "trivet/trivet.hpp"

namespace trivet {

/// Generates the machine code, and lays it out with the program and the weights as an artifact.
SharedBytes make_artifact(std::vector<Scheduled> entries, const Backend& backend);

/// The options that concern the source have no more effect here.
Model compile(Graph graph, const CompileOptions& options);

}  // namespace trivet
