#include "passes/canonicalize/simplify.h"

#include <algorithm>
#include <cmath>

#include "ir/graph/rewrite.h"
#include "ir/primitives/builder.h"
#include "ir/reference/known.h"
#include "passes/analysis/patterns.h"

namespace trivet {
namespace {

/// `x` with leading axes of 1, up to `rank`.
Value with_rank(Value x, int64_t rank) {
  return ops::reshape(x, join(Dims(rank - x.rank(), 1), x.shape()));
}

Value reshape(Value x, const Dims& shape) {
  return ops::reshape(x->is(prim::reshape) ? x->operands[0] : x, shape);
}

Value transpose(Value x, const ops::Axes& order) {
  if (x->is(prim::transpose))
    return transpose(x->operands[0], permute(x->as<attr::Transpose>().order, order));
  const Dims shape = permute(x.shape(), order);
  if (x->is(prim::broadcast)) {
    return ops::broadcast_to(transpose(with_rank(x->operands[0], x.rank()), order), shape);
  }
  // Moving only axes of 1 leaves the elements in their order.
  ops::Axes moved = order;
  std::erase_if(moved, [&](int64_t axis) { return x.dim(axis) == 1; });
  return std::ranges::is_sorted(moved) ? reshape(x, shape) : ops::transpose(x, order);
}

Value broadcast(Value x, const Dims& shape) {
  if (x->is(prim::broadcast)) x = x->operands[0];
  const bool stretches = join(Dims(shape.size() - x.rank(), 1), x.shape()) != shape;
  return stretches ? ops::broadcast_to(x, shape) : reshape(x, shape);
}

/// A elementwise operation on broadcasts alone can be done before them, on fewer elements.
Value broadcast_later(Graph& out, const Node& node, const Values& operands) {
  const Dims& full = operands[0].shape();
  if (operands.size() == 1 && operands[0]->is(prim::reshape)) {
    const Value inner = operands[0]->operands[0];
    const Value done = inner->is(prim::broadcast) ? broadcast_later(out, node, {inner}) : Value();
    return done ? ops::reshape(done, full) : done;
  }
  Dims shape(full.size(), 1);
  for (const Value operand : operands) {
    if (!operand->is(prim::broadcast)) return {};
    const Value small = operand->operands[0];
    for (int64_t i = 1; i <= small.rank(); ++i) {
      if (small.dim(-i) != 1) shape.end()[-i] = full.end()[-i];
    }
  }
  if (shape == full) return {};
  Values smaller;
  for (const Value operand : operands) smaller.push_back(broadcast(operand->operands[0], shape));
  return ops::broadcast_to(out.copy(node, smaller), full);
}

bool is_exactly(Value x, double number) {
  const std::optional<Scalar> value = ops::known_scalar(x);
  if (!value) return false;
  const double known = convert(*value, DType::F64).real;
  return known == number && std::signbit(known) == std::signbit(number);
}

/// The one of the two that is left, if the other is `neutral`.
Value other_than(double neutral, Value a, Value b) {
  return is_exactly(b, neutral) ? a : (is_exactly(a, neutral) ? b : Value());
}

/// An int64 element in terms of its index, if `x` is a view of a range or of one number.
std::optional<Dim> known_element(Value x) {
  if (x.dtype() != DType::I64) return std::nullopt;
  if (const std::optional<Scalar> number = ops::known_scalar(x))
    return std::abs(number->integer / 2) < max_dim ? std::optional(number->integer) : std::nullopt;
  while (views_operand(*x)) x = x->operands[0];
  return x->is(prim::iota) ? std::optional(Dim::variable(x.dim(0))) : std::nullopt;
}

/// True, where each element of `a` is at least `margin` less than any of `b`. Exporters compare
/// positions with 0 to give a padding mask its full shape.
Value is_always_below(Value a, Value b, int64_t margin) {
  const std::optional<Dim> low = known_element(a);
  const std::optional<Dim> high = known_element(b);
  if (!low || !high || !proves_le(*low + margin, *high)) return {};
  return ops::broadcast_to(ops::scalar(a.graph(), make_integer(DType::Bool, 1)), a.shape());
}

Value algebra(Op op, const Values& operands) {
  const Value a = operands.front();
  const Value b = operands.back();
  // Adding a float 0 is not neutral: it turns -0 into 0.
  const double zero = is_float(a.dtype()) ? -0.0 : 0.0;
  switch (op) {
    case Op::Neg:
    case Op::Not: return elementwise_op(*a) == op ? a->operands[0] : Value();
    case Op::Add: return other_than(zero, a, b);
    case Op::Mul: return other_than(1, a, b);
    case Op::Sub: return is_exactly(b, 0) ? a : Value();
    case Op::Div: return is_exactly(b, 1) ? a : Value();
    case Op::And: return a.dtype() == DType::Bool ? other_than(1, a, b) : Value();
    case Op::Less: return is_always_below(a, b, 1);
    case Op::LessEqual: return is_always_below(a, b, 0);
    case Op::Select: return is_exactly(a, 1) ? operands[1] : (is_exactly(a, 0) ? b : Value());
    default: return {};
  }
}

/// A 16-bit float that is upcast and then rounded again is what it was.
bool undoes_upcast(const Node& node, Value x) {
  const DType type = node.definition->type.dtype;
  return is_half(type) && node.is(prim::cast(type)) && x->is(prim::cast(DType::F32)) &&
         x->operands[0].dtype() == type;
}

Value simplify_node(Graph& out, const Node& node, const Values& operands) {
  if (node.is(prim::reshape)) return reshape(operands[0], node.as<attr::Shape>().shape);
  if (node.is(prim::transpose)) return transpose(operands[0], node.as<attr::Transpose>().order);
  if (node.is(prim::broadcast)) return broadcast(operands[0], node.as<attr::Shape>().shape);
  if (node.role != Role::Elementwise) return {};
  if (undoes_upcast(node, operands[0])) return operands[0]->operands[0];
  const std::optional<Op> op = elementwise_op(node);
  const Value simpler = op ? algebra(*op, operands) : Value();
  return simpler ? simpler : broadcast_later(out, node, operands);
}

}  // namespace

Graph simplify(const Graph& graph) { return rewrite(graph, simplify_node); }

}  // namespace trivet
