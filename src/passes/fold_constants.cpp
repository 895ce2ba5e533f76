#include <algorithm>

#include "graph/rewrite.h"
#include "ops/interpreter.h"
#include "ops/ops.h"
#include "passes/passes.h"

namespace trivet {
namespace {

/// A broadcast is never folded: as a view it is free, and as a constant it could be huge.
bool is_constant(Value x) {
  return (x->is(prim::broadcast) ? x->operands[0] : x)->is(prim::constant);
}

std::optional<Constant> stream(const Node& node, const Values& operands) {
  if (operands.size() != 1 || !operands[0]->is(prim::constant)) return std::nullopt;
  const Constant& x = operands[0]->constant;
  const auto shape = constants(node.definition->type.shape);
  if (node.is(prim::transpose)) return x.transposed(node.integers("order"));
  if (node.is(prim::reshape) && shape) return x.reshaped(*shape);
  if (node.is(prim::slice) && shape) {
    const auto starts = constants(node.list("starts"));
    const auto steps = constants(node.list("steps"));
    if (starts && steps) return x.sliced(*starts, *steps, *shape);
  }
  if (node.is(prim::pack) && x.dtype() == DType::F32) {
    return x.packed(node.integers("groups")[0], node.integers("width")[0]);
  }
  return std::nullopt;
}

Value fold(Graph& out, const Node& node, const Values& operands) {
  if (node.role == Role::Leaf || node.is(prim::broadcast)) return {};
  if (!std::ranges::all_of(operands, is_constant)) return {};
  if (const auto lazy = stream(node, operands)) return out.constant(*lazy);
  if (!is_small_and_static(node)) return {};
  const Value same = out.copy(node, operands);
  const std::optional<Tensor> value = ops::known_value(same);
  return value ? ops::constant(out, *value) : same;
}

}  // namespace

Graph fold_constants(const Graph& graph) { return rewrite(graph, fold); }

}  // namespace trivet
