#include "passes/analysis/fixed_nodes.h"

#include <algorithm>

#include "ir/expr/shape.h"

namespace trivet {

std::vector<bool> fixed_nodes(const Graph& graph) {
  std::vector<bool> fixed(graph.nodes().size());
  for (const Node& node : graph.nodes()) {
    fixed[node.id] =
        node.role == Role::Leaf
            ? node.is(prim::constant)
            : constants(node.definition->type.shape) &&
                  std::ranges::all_of(node.operands, [&](Value x) -> bool { return fixed[x->id]; });
  }
  return fixed;
}

}  // namespace trivet
