#include "ir/expr/expr.h"

#include <algorithm>

namespace trivet::expr {
namespace {

using Kind = ExprNode::Kind;

Expr make(ExprNode node) { return std::make_shared<ExprNode>(std::move(node)); }

}  // namespace

Expr constant(const Scalar& value) {
  return make({.kind = Kind::Constant, .dtype = value.dtype, .constant = value});
}

Expr dim(const Dim& value) { return make({Kind::DimValue, DType::I64, {}, {value}}); }

Expr load(int operand, DType dtype, Dims index) {
  return make({.kind = Kind::Load, .dtype = dtype, .dims = std::move(index), .operand = operand});
}

Expr apply(Op op, std::vector<Expr> args) {
  const DType dtype = result_type(op, args.back()->dtype);
  return make({.kind = Kind::Apply, .dtype = dtype, .args = std::move(args), .op = op});
}

Expr cast(Expr value, DType dtype) { return make({Kind::Cast, dtype, {std::move(value)}}); }

Expr bitcast(Expr value, DType dtype) { return make({Kind::Bitcast, dtype, {std::move(value)}}); }

Expr guard(Dims nonnegative, Expr then, Expr otherwise) {
  std::erase_if(nonnegative, [](const Dim& d) { return proves_le(0, d); });
  if (nonnegative.empty()) return then;
  const DType dtype = then->dtype;
  return make(
      {Kind::Guard, dtype, {std::move(then), std::move(otherwise)}, std::move(nonnegative)});
}

Expr lookup(Dim variable, Dim extent, Expr position, Expr body) {
  const DType dtype = body->dtype;
  return make({Kind::Lookup,
               dtype,
               {std::move(position), std::move(body)},
               {std::move(variable)},
               {std::move(extent)}});
}

/// Expressions can name only indices, so its bits pass as one.
Expr given(const Expr& value, const std::function<Expr(const Expr&)>& body) {
  const Dim patterns = int64_t{1} << 32;
  const Dim bits = Dim::variable(patterns);
  return lookup(bits, patterns, cast(bitcast(value, DType::U32), DType::I64),
                body(bitcast(cast(dim(bits), DType::U32), DType::F32)));
}

Expr reduce(Op op, Dims variables, Dims extents, Expr body) {
  const DType dtype = body->dtype;
  return make(
      {Kind::Reduce, dtype, {std::move(body)}, std::move(variables), std::move(extents), op});
}

void walk(const Expr& root, const std::function<void(const ExprNode&)>& visit) {
  visit(*root);
  for (const Expr& arg : root->args) walk(arg, visit);
}

}  // namespace trivet::expr
