// From what the user named to a graph.
#pragma once

#include <string>

#include "graph/graph.h"
#include "trivet/trivet.hpp"

namespace trivet {

/// A file's kind is told from its content.
Graph read_source(const std::string& source, const CompileOptions& options);

/// The graph refers to `bytes`, which must outlive it.
Graph read_source(std::span<const std::byte> bytes, const CompileOptions& options);

}  // namespace trivet
