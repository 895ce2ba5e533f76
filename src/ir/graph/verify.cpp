#include "ir/graph/verify.h"

#include "ir/expr/shape.h"

namespace trivet {
namespace {

void verify_node(const Graph& graph, const Node& node) {
  for (const Value operand : node.operands) {
    invariant(operand->graph == &graph && operand->id < node.id, "an operand comes after its user");
  }
  const Call call{*node.primitive, operand_types(node.operands), node.attributes, node.regions};
  const TensorType& type = node.definition->type;
  if (node.is(prim::constant)) {
    invariant(type == TensorType{node.constant.dtype(), to_dims(node.constant.shape())},
              "a constant does not have its node's type");
  } else if (!node.is(prim::input)) {
    invariant(node.primitive->define(call).type == type,
              "a node does not have its primitive's type");
  }
}

}  // namespace

void verify(const Graph& graph) {
  for (const Node& node : graph.nodes()) verify_node(graph, node);
  for (const NamedValue& output : graph.outputs()) {
    invariant(output.value->graph == &graph, "an output belongs to another graph");
  }
}

}  // namespace trivet
