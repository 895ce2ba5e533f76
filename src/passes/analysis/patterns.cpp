#include "passes/analysis/patterns.h"

#include <algorithm>
#include "ir/primitives/quantised.h"

namespace trivet {

bool views_operand(const Node& node) { return node.role == Role::View && !node.operands.empty(); }

bool is_upcast(const Node& node) {
  return node.is(prim::cast(DType::F32)) && is_half(node.operands[0].dtype());
}

bool is_cheap_elementwise(const Node& node) {
  const std::optional<Op> op = elementwise_op(node);
  return node.role == Role::Elementwise && !(op && is_costly(*op)) && !node.is(prim::map_codes);
}

Value main_operand(Value x) {
  while (x->role == Role::Elementwise)
    x = *std::ranges::min_element(x->operands, {}, [](Value y) { return y->is(prim::broadcast); });
  return x;
}

bool is_pool(const Node& node) {
  return node.is(prim::pool(Op::Add)) || node.is(prim::pool(Op::Max));
}

bool has_window(const Node& node) { return node.is(prim::conv) || is_pool(node); }

bool always_meets_a_pixel(const Window& window) {
  for (size_t i = 0; i < window.size.size(); ++i) {
    const Dim room = window.dilations[i] == 1 ? window.size[i] - 1 : 0;
    if (!proves_le(window.before[i], room) || !proves_le(window.after[i], room)) return false;
  }
  return true;
}

std::vector<bool> find_layer_results(const Graph& graph) {
  std::vector<bool> found(graph.nodes().size());
  const auto is_found = [&](Value x) -> bool { return found[x->id]; };
  for (const Node& node : graph.nodes()) {
    found[node.id] = has_window(node) || (node.role == Role::Elementwise &&
                                          std::ranges::any_of(node.operands, is_found));
  }
  return found;
}

std::vector<bool> find_escaping(const Graph& graph) {
  std::vector<bool> escaping(graph.nodes().size());
  for (const NamedValue& output : graph.outputs()) escaping[output.value->id] = true;
  for (const Node& node : graph.nodes()) {
    if (!node.is_control()) continue;
    for (const Value operand : node.operands) escaping[operand->id] = true;
  }
  return escaping;
}

bool shows_whole_rows(const Node& view) {
  const Value operand = view.operands[0];
  const Definition& definition = *view.definition;
  return operand.rank() > 0 && !definition.index.empty() &&
         definition.type.shape.back() == operand.dim(-1) &&
         definition.body->dims.back() == definition.index.back();
}

Value row_constant(Value x) {
  if (x->is(prim::broadcast)) x = x->operands[0];
  const bool is_row = x->is(prim::constant) && x.dtype() == DType::F32 &&
                      (x.rank() == 0 || x.dim(-1) == x->constant.size());
  return is_row ? x : Value();
}

}  // namespace trivet
