#include "backend/cuda/expand_attention.h"

#include "ir/graph/rewrite.h"
#include "ir/primitives/attention.h"

namespace trivet::cuda {

Graph expand_attention(const Graph& graph) {
  return rewrite(graph, [](Graph& /*out*/, const Node& node, const Values& operands) {
    return node.is(prim::attention) ? ops::expanded_attention(operands, node.as<attr::Attention>())
                                    : Value();
  });
}

}  // namespace trivet::cuda
