#include <algorithm>
#include <set>

#include "graph/rewrite.h"
#include "ops/ordering.h"
#include "passes/passes.h"

namespace trivet {
namespace {

/// Whether the node is a gather that picks along one axis, and leaves the others in place.
bool picks_along_one_axis(const Node& node) {
  if (!node.is(prim::gather) || node.operands.size() != 2) return false;
  const ops::Axes axes = node.integers("axes");
  for (int64_t axis = 0; axis < std::ssize(axes); ++axis) {
    if (axes[axis] != axis && axes[axis] != -1) return false;
  }
  return node.operands[0].rank() == node.operands[1].rank();
}

/// Whether the node treats all axes alike, so that permuting its attributes permutes its result.
bool commutes_with_transpose(const Node& node) {
  return node.role == Role::Pointwise || node.role == Role::Reduction || node.is(prim::broadcast) ||
         node.is(prim::slice) || node.is(prim::pad) || node.is(prim::concat) ||
         picks_along_one_axis(node);
}

/// The attributes for operands that have not yet been transposed by `order`.
Attributes untransposed(const Node& node, const ops::Axes& order) {
  Attributes attributes = node.attributes;
  if (node.is(prim::gather)) {
    for (size_t i = 0; i < order.size(); ++i) {
      attributes["axes"][order[i]] = node.list("axes")[i] == -1 ? -1 : order[i];
    }
    return attributes;
  }
  for (auto& [name, values] : attributes) {
    if (name != "axis" && name != "axes") {
      if (values.size() == order.size()) values = permute(values, inverse_order(order));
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
    if (continues_image(node, operands)) return image(out.copy(node, operands));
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
    const Value result = out.add(*node.primitive, moved, untransposed(node, order));
    return ops::transpose(image(result), order);
  }

 private:
  /// Whether a composite is still at work on an image, with its channels last.
  bool continues_image(const Node& node, const Values& operands) const {
    if (operands.empty() || !images_.contains(operands[0]->id)) return false;
    return !node.is(prim::transpose) || node.list("order").back() == operands[0].rank() - 1;
  }

  Value image(Value x) {
    images_.insert(x->id);
    return x;
  }

  std::set<size_t> images_;  ///< Nodes of the new graph that are channels-last.
};

}  // namespace

Graph choose_layouts(const Graph& graph) { return rewrite(graph, TransposeSinker()); }

}  // namespace trivet
