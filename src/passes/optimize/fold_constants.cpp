#include "passes/optimize/fold_constants.h"

#include <algorithm>
#include <ranges>

#include "ir/graph/packed_bits.h"
#include "ir/graph/rewrite.h"
#include "ir/primitives/block_matmul.h"
#include "ir/reference/interpreter.h"
#include "ir/reference/known.h"
#include "passes/analysis/lazy_constants.h"

namespace trivet {
namespace {

/// The broadcast that `x` is, or is a reshape of, as where a scale repeats over blocks. Else null.
Value broadcast_in(Value x) {
  if (x->is(prim::reshape)) x = x->operands[0];
  return x->is(prim::broadcast) ? x : Value();
}

/// A broadcast is never folded: as a view it is free, and as a constant it could be huge.
bool is_constant(Value x) {
  const Value broadcast = broadcast_in(x);
  return (broadcast ? broadcast->operands[0] : x)->is(prim::constant);
}

std::optional<Constant> stream(const Node& node, const Values& operands) {
  if (operands.size() != 1 || !operands[0]->is(prim::constant)) return std::nullopt;
  return rearranged(node, operands[0]->constant);
}

/// A recipe runs those of its parts, so of concats that nest, only the innermost stays `lazy`.
std::optional<Constant> stream_concat(const Node& node, const Values& operands, bool lazy) {
  std::vector<Constant> parts;
  for (const Value operand : operands) {
    if (!operand->is(prim::constant)) return std::nullopt;
    parts.push_back(operand->constant);
  }
  const Constant joined = Constant::concatenated(std::move(parts), node.as<attr::Concat>().axis);
  return lazy ? joined : Constant(joined.load());
}

/// What turns stored weights into float32 ones: casts, zero points and scales.
std::optional<Constant> stream_arithmetic(const Node& node, const Values& operands) {
  const DType type = node.definition->type.dtype;
  if (node.is(prim::unpack_bits) && operands[0]->is(prim::constant))
    return unpack_bits(operands[0]->constant, node.as<attr::UnpackBits>().bits);
  if (node.is(prim::cast(type)) && operands[0]->is(prim::constant)) {
    const bool streams = type == DType::F32 || (is_half(type) && operands[0].dtype() == DType::F32);
    return streams ? std::optional(operands[0]->constant.cast(type)) : std::nullopt;
  }
  const std::optional<Op> op = elementwise_op(node);
  const bool commutes = op == Op::Add || op == Op::Mul;
  if (type != DType::F32 || (!commutes && op != Op::Sub && op != Op::Div)) return std::nullopt;
  const size_t side = commutes && broadcast_in(operands[0]) ? 1 : 0;
  const Value other = broadcast_in(operands[1 - side]);
  const auto shape = other ? constants(other.shape()) : std::nullopt;
  if (!operands[side]->is(prim::constant) || !shape) return std::nullopt;
  const Constant& x = operands[side]->constant;
  return x.reshaped(*shape).combined(*op, other->operands[0]->constant).reshaped(x.shape());
}

/// The nodes that the weights of a matmul or a convolution are made from, element by element.
std::vector<bool> weight_nodes(const Graph& graph) {
  std::vector<bool> found(graph.nodes().size());
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (node.is(prim::matmul) || node.is(prim::conv)) found[node.operands[1]->id] = true;
    if (!found[node.id] || (node.role != Role::View && node.role != Role::Elementwise)) continue;
    for (const Value operand : node.operands) found[operand->id] = true;
  }
  return found;
}

/// The nodes that are made from a concat, by any number of steps.
std::vector<bool> after_concats(const Graph& graph) {
  std::vector<bool> found(graph.nodes().size());
  for (const Node& node : graph.nodes()) {
    found[node.id] = std::ranges::any_of(
        node.operands, [&](Value x) { return x->is(prim::concat) || found[x->id]; });
  }
  return found;
}

Value fold(Graph& out, const Node& node, const Values& operands, bool is_weight,
           bool after_concat) {
  // Where these two are left, a kernel reads their codes.
  if (node.is(prim::dequantise) || node.is(prim::unpack_blocks)) return {};
  if (node.role == Role::Leaf || node.is(prim::broadcast)) return {};
  if (!std::ranges::all_of(operands, is_constant)) return {};
  if (const auto lazy = stream(node, operands)) return out.constant(*lazy);
  if (!is_small_and_static(node)) {
    // Only weights gain by being upcast now, since they get packed. A table would merely grow.
    auto lazy = is_weight ? stream_arithmetic(node, operands) : std::nullopt;
    if (node.is(prim::concat)) lazy = stream_concat(node, operands, !after_concat);
    return lazy ? out.constant(*lazy) : Value();
  }
  const Value same = out.copy(node, operands);
  const std::optional<Tensor> value = ops::known_value(same);
  return value ? ops::constant(out, *value) : same;
}

}  // namespace

Graph fold_constants(const Graph& graph) {
  const std::vector<bool> weights = weight_nodes(graph);
  const std::vector<bool> joined = after_concats(graph);
  return rewrite(graph, [&](Graph& out, const Node& node, const Values& operands) {
    return fold(out, node, operands, weights[node.id], joined[node.id]);
  });
}

}  // namespace trivet
