#include "passes/optimize/absorb_flattens.h"

#include <algorithm>

#include "ir/graph/rewrite.h"
#include "ir/primitives/builder.h"

namespace trivet {
namespace {

/// The order that a transpose gives to the axes that the reshape `rows` then makes a row of. Empty
/// if that is not what `rows` is, or if the transpose moves any other axis.
ops::Axes order_in_a_row(Value rows) {
  if (!rows->is(prim::reshape) || !rows->operands[0]->is(prim::transpose)) return {};
  const Value transposed = rows->operands[0];
  ops::Axes order = transposed->as<attr::Transpose>().order;
  int64_t kept = 0;
  while (kept < transposed.rank() && order[kept] == kept &&
         product(part(transposed.shape(), kept)) != rows.dim(-1))
    ++kept;
  const Dims row = part(transposed.shape(), kept);
  if (!constants(row) || product(row) != rows.dim(-1)) return {};
  order.erase(order.begin(), order.begin() + kept);
  for (int64_t& axis : order) axis -= kept;
  return order;
}

Value absorb_flatten(Graph& out, const Node& matmul, const Values& operands) {
  const Value rows = operands[0];
  const ops::Axes order = order_in_a_row(rows);
  if (order.empty()) return {};
  const Value transposed = rows->operands[0];
  const Constant& weights = operands[1]->constant;
  std::vector<int64_t> apart = *constants(part(transposed.shape(), -std::ssize(order)));
  apart.push_back(weights.shape().back());
  ops::Axes back = inverse_order(order);
  back.push_back(std::ssize(order));
  const Constant reordered = weights.reshaped(apart).transposed(back).reshaped(weights.shape());
  return out.copy(matmul,
                  {ops::reshape(transposed->operands[0], rows.shape()), out.constant(reordered)});
}

}  // namespace

Graph absorb_flattens(const Graph& graph) {
  const std::vector<int> uses = count_uses(graph);
  return rewrite(graph, [&](Graph& out, const Node& node, const Values& operands) -> Value {
    if (!node.is(prim::matmul)) return {};
    const Value weights = node.operands[1];
    const bool is_own =
        weights->is(prim::constant) && weights.rank() == 2 && uses[weights->id] == 1;
    return is_own ? absorb_flatten(out, node, operands) : Value();
  });
}

}  // namespace trivet
