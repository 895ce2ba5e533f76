// From what the user named to a graph.
#pragma once

#include <string>
#include <vector>

#include "ir/graph/graph.h"
#include "support/memory.h"
#include "trivet/trivet.hpp"

namespace trivet {

/// Whether `source` is an artifact, by its name and by its content.
bool names_artifact(const std::string& source);

/// A file's kind is told from its content. Those of `inner_values` that an ONNX model has become
/// outputs, after its own.
Graph read_source(const std::string& source, const CompileOptions& options,
                  const std::vector<std::string>& inner_values = {});

/// The graph refers to `bytes`, which must outlive it.
Graph read_source(std::span<const std::byte> bytes, const CompileOptions& options,
                  const std::vector<std::string>& inner_values = {});

/// The graph shares `content`.
Graph read_source(const SharedBytes& content, const CompileOptions& options);

/// A graph that was built or read before, under further options.
Graph read_source(const Graph& graph, const CompileOptions& options,
                  const std::vector<std::string>& inner_values = {});

}  // namespace trivet
