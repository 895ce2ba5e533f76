#include "passes/optimize/downcast_weights.h"

#include <ranges>

#include "ir/graph/rewrite.h"
#include "ir/primitives/builder.h"
#include "passes/analysis/fixed_nodes.h"
#include "passes/analysis/overflows.h"
#include "passes/analysis/patterns.h"

namespace trivet {
namespace {

/// Up to 16 KiB, downcasting saves too little memory to be worth its rounding and its upcasting.
constexpr int64_t max_small_weight = 4096;

/// The operand that `node` can take in 16 bits, if there is one.
std::optional<size_t> weight_operand(const Node& node) {
  if (is_gemm(node) && node.definition->type.dtype == DType::F32) return 1;
  return node.is(prim::gather) ? std::optional<size_t>(0) : std::nullopt;
}

/// By id, whether each node is used as a weight or a table alone, be it through views. Any other
/// would be stored in both widths.
std::vector<bool> only_weights(const Graph& graph) {
  std::vector<bool> only(graph.nodes().size(), true);
  for (const NamedValue& output : graph.outputs()) only[output.value->id] = false;
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (node.role == Role::View && only[node.id]) continue;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      if (i != weight_operand(node)) only[node.operands[i]->id] = false;
    }
  }
  return only;
}

class Downcaster {
 public:
  Downcaster(const Graph& graph, std::optional<DType> half)
      : half_(half),
        only_weights_(only_weights(graph)),
        fixed_(fixed_nodes(graph)),
        downcast_(graph.nodes().size()) {}

  Value operator()(Graph& out, const Node& node, Values operands) {
    if (only_weights_[node.id]) downcast_[node.id] = downcast(out, node, operands);
    const std::optional<size_t> weight = weight_operand(node);
    if (!weight || !downcast_[node.operands[*weight]->id]) return {};
    operands[*weight] = downcast_[node.operands[*weight]->id];
    return ops::upcast(out.copy(node, operands));
  }

 private:
  Value downcast(Graph& out, const Node& node, const Values& operands) const {
    if (views_operand(node)) {
      const Value viewed = downcast_[node.operands[0]->id];
      return viewed ? out.copy(node, {viewed}) : Value();
    }
    const TensorType& type = node.definition->type;
    if (!fixed_[node.id] || type.dtype != DType::F32) return {};
    if (product(type.shape).value() <= max_small_weight) return {};
    if (node.is(prim::cast(DType::F32)) && is_half(operands[0].dtype())) return operands[0];
    if (!half_ || !node.is(prim::constant) || overflows(node.constant, *half_)) return {};
    return out.constant(node.constant.cast(*half_));
  }

  std::optional<DType> half_;
  std::vector<bool> only_weights_;
  std::vector<bool> fixed_;
  Values downcast_;  ///< The 16-bit form of each old node that has one.
};

}  // namespace

Graph downcast_weights(const Graph& graph, std::optional<DType> half) {
  return rewrite(graph, Downcaster(graph, half));
}

}  // namespace trivet
