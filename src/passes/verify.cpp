#include "passes/verify.h"

#include "ir/expr/shape.h"
#include "ir/graph/rewrite.h"
#include "ir/primitives/primitives.h"

namespace trivet {
namespace {

bool is_unfolded_view(Value x) {
  const bool rearranges = x->is(prim::transpose) || x->is(prim::reshape);
  return rearranges && x->operands[0]->is(prim::constant) && constants(x.shape());
}

}  // namespace

void verify_canonical(const Graph& graph) {
  const std::vector<int> uses = count_uses(graph);
  for (const Node& node : graph.nodes()) {
    verify_that(uses[node.id] > 0 || node.is(prim::input) || node.is_control(), node, "is dead");
    verify_that(!is_lowered(node), node, "has a form that belongs to a back end");
    for (const auto& region : node.regions) verify_canonical(*region);
  }
}

void verify_optimized(const Graph& graph, int level) {
  verify_canonical(graph);
  if (level == 0) return;
  for_all_nodes(graph, [](const Node& node) {
    verify_that(!is_gemm(node) || !is_unfolded_view(node.operands[1]), node,
                "has weights that are not folded");
  });
}

}  // namespace trivet
