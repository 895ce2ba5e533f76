// Seeded random graphs, for the ways of passes, fusion and kernel templates to meet that nobody
// listed.
#pragma once

#include "compiler/helpers.h"

namespace trivet::test {

struct RandomGraph {
  Graph graph;
  std::vector<double> errors;    ///< How far each output may be from the interpreter's.
  std::vector<Bindings> points;  ///< Sizes to run it at.
};

RandomGraph random_graph(uint64_t seed);

/// The small whole numbers that the graph's errors are worked out for.
std::vector<Tensor> random_inputs(const Graph& graph, const Bindings& sizes, Random& random);

}  // namespace trivet::test
