// A decoder's GGUF file as a graph, with the entry points that its checkpoint would have.
#pragma once

#include "ir/graph/graph.h"
#include "support/memory.h"
#include "trivet/trivet.hpp"

namespace trivet::models {

/// `path` names the file in errors, and leads to its other parts. It is empty if there is none.
Graph import_gguf(const SharedBytes& content, const std::string& path,
                  const CompileOptions& options);

}  // namespace trivet::models
