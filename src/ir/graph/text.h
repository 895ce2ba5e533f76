// The graph IR's text form, which prints and parses back. docs/internals/ir.md describes it.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "ir/graph/graph.h"

namespace trivet {

struct PrintOptions {
  bool sources = true;
  /// Larger constants are printed as "...", which does not parse.
  int64_t max_elements = 16;
};

/// Values are numbered in order, so graphs of equal structure print alike.
std::string to_text(const Graph& graph, const PrintOptions& options = {});

/// Gives the primitive of a name, or null.
using PrimitiveTable = std::function<const Primitive*(std::string_view)>;

/// Throws ModelError, with the line. `fixed` gives values to named dims.
Graph parse_graph(std::string_view text, const PrimitiveTable& table,
                  const std::map<std::string, int64_t>& fixed = {});

/// Whether `text` starts as a printed graph does.
bool is_graph_text(std::string_view text);

}  // namespace trivet
