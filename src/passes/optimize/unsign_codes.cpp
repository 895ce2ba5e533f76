#include "passes/optimize/unsign_codes.h"

#include <algorithm>

#include "ir/graph/rewrite.h"
#include "ir/reference/known.h"
#include "passes/analysis/codes.h"
#include "passes/analysis/patterns.h"

namespace trivet {
namespace {

constexpr double shift = 128;

Value signed_again(Value codes) {
  return ops::bitcast(ops::apply(Op::Xor, {codes, ops::scalar_like(codes, shift)}), DType::I8);
}

/// The uint8 codes that `x` is `signed_again` of, or null.
Value unsigned_codes(Value x) {
  if (!x->is(prim::bitcast(DType::I8))) return {};
  const Value flipped = x->operands[0];
  const bool flips = elementwise_op(*flipped) == Op::Xor && flipped.dtype() == DType::U8 &&
                     ops::present_scalar(flipped->operands[1]).value_or(Scalar()).integer == shift;
  return flips ? flipped->operands[0] : Value();
}

Value less(Value x, double zero) { return zero == 0 ? x : x - zero; }

/// `x - zero` as one subtraction, where `x` is what a cast of signed codes has become.
Value centre_once(Value x, Value zero) {
  const std::optional<Scalar> given = ops::present_scalar(zero);
  if (!given || elementwise_op(*x) != Op::Sub || !decoded_codes(x)) return {};
  if (ops::present_scalar(x->operands[1]).value_or(Scalar()).real != shift) return {};
  const bool is_code = convert(convert(*given, DType::I8), DType::F32).real == given->real;
  return is_code ? less(x->operands[0], given->real + shift) : Value();
}

Value unsign(Graph& out, const Node& node, Values operands) {
  const Value x(&node);
  if (x.dtype() == DType::I8 && Rounding::of(x)) {
    const auto [steps, zero] = Rounding::of(out.copy(node, operands)).value();
    const Value raised = ops::scalar_like(steps, static_cast<double>(zero) + shift);
    return signed_again(ops::quantise(steps, raised, DType::U8));
  }
  if (elementwise_op(node) == Op::Sub) return centre_once(operands[0], operands[1]);
  const Value codes = operands.empty() ? Value() : unsigned_codes(operands[0]);
  if (!codes) return {};
  if (node.is(prim::cast(DType::F32))) return less(ops::cast(codes, DType::F32), shift);
  if (node.is(prim::dequantise)) {
    const Value zero = operands[1];
    const std::optional<Scalar> given = ops::present_scalar(zero);
    if (!given || zero.dtype() != DType::I8) return {};
    const Value raised = ops::scalar_like(codes, static_cast<double>(given->integer) + shift);
    operands[0] = codes;
    operands[1] = ops::broadcast_to(raised, zero.shape());
    return out.copy(node, operands);
  }
  if (!views_operand(node) && !node.is(prim::concat) && !node.is(prim::pool(Op::Max))) return {};
  if (!std::ranges::all_of(operands, [](Value y) { return bool(unsigned_codes(y)); })) return {};
  for (Value& operand : operands) operand = unsigned_codes(operand);
  return signed_again(out.copy(node, operands));
}

}  // namespace

Graph unsign_codes(const Graph& graph) {
  return has_integer_convs(graph) ? rewrite(graph, unsign) : remove_dead_nodes(graph);
}

}  // namespace trivet
