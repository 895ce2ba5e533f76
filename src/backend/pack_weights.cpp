#include "ir/graph/rewrite.h"
#include "ir/primitives/builder.h"
#include "passes/passes.h"

namespace trivet {
namespace {

int64_t panel_width(const Node& node, const Target& target, int64_t columns) {
  if (const auto* matmul = node.attributes.find<attr::Matmul>(); matmul && matmul->sparse)
    return *matmul->sparse;
  // Each eight rows of such a panel are one of the 8x8 matrices that ldmatrix takes as a fragment.
  if (target.gpu) return 8;
  return int64_t{best_tile(target, columns).vectors} * target.lanes;
}

}  // namespace

Graph pack_weights(const Graph& graph, const Target& target) {
  return rewrite(graph, [&](Graph& out, const Node& node, const Values& operands) -> Value {
    if (!is_gemm(node) || has_packed_weights(node)) return {};
    const Value weights = operands[1];
    if (!weights->is(prim::constant) || (node.is(prim::matmul) && weights.rank() != 2)) return {};
    const int64_t groups = node.is(prim::conv) ? node.as<attr::Conv>().groups : 1;
    const int64_t columns = weights.dim(-1).value();
    const int64_t width = panel_width(node, target, columns / groups);
    const Value packed = out.add(prim::pack, {weights}, attr::Pack{groups, width});
    std::vector<WrittenAttribute> attributes = node.attributes.written();
    attributes.push_back({"columns", {columns}});
    return out.add(*node.primitive, {operands[0], packed},
                   node.attributes.with(attributes, node.primitive->name));
  });
}

}  // namespace trivet
