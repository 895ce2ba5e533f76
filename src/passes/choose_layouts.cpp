#include <algorithm>
#include <set>

#include "graph/rewrite.h"
#include "ops/ordering.h"
#include "passes/passes.h"

namespace trivet {
namespace {

/// Whether the node treats all axes alike, so that permuting its attributes permutes its result.
bool commutes_with_transpose(const Node& node) {
  return node.role == Role::Pointwise || node.role == Role::Reduction || node.is(prim::broadcast) ||
         node.is(prim::slice) || node.is(prim::pad) || node.is(prim::concat);
}

/// The attributes for operands that have not yet been transposed by `order`.
Attributes untransposed(Attributes attributes, const ops::Axes& order) {
  for (auto& [name, values] : attributes) {
    if (name != "axis" && name != "axes") {
      values = permute(values, inverse_order(order));
      continue;
    }
    for (Dim& axis : values) axis = order[axis.value()];
    std::ranges::sort(values, {}, &Dim::value);
  }
  return attributes;
}

class TransposeSinker {
 public:
  Value operator()(Graph& out, const Node& node, const Values& operands) {
    if (node.role == Role::Anchor && !node.is(prim::matmul) && !is_ordering(node))
      return image(out.copy(node, operands));
    if (!commutes_with_transpose(node)) return {};
    const auto found = std::ranges::find_if(operands, [&](Value operand) {
      return operand->is(prim::transpose) && images_.contains(operand->operands[0]->id) &&
             operand.shape().size() == node.definition->type.shape.size();
    });
    if (found == operands.end()) return {};
    const ops::Axes order = (*found)->integers("order");
    Values moved;
    for (const Value operand : operands) {
      moved.push_back(operand.rank() == 0 ? operand
                                          : ops::transpose(operand, inverse_order(order)));
    }
    const Value result = out.add(*node.primitive, moved, untransposed(node.attributes, order));
    return ops::transpose(image(result), order);
  }

 private:
  Value image(Value x) {
    images_.insert(x->id);
    return x;
  }

  std::set<size_t> images_;  ///< Nodes of the new graph that are channels-last.
};

}  // namespace

Graph choose_layouts(const Graph& graph) { return rewrite(graph, TransposeSinker()); }

}  // namespace trivet
