// Arithmetic, comparisons, logic and casts.
#include <limits>

#include "frontend/onnx/ops/standard/families.h"
#include "frontend/onnx/tensors.h"
#include "ops/math/math.h"
#include "ops/math/trigonometry.h"

namespace trivet::onnx {
namespace {

template <Op op>
Values elementwise(NodeReader& node) {
  Values operands;
  for (int i = 0; i < arity(op); ++i) operands.push_back(node.input(i));
  return {ops::apply(op, operands)};
}

/// `a > b` is `b < a`.
template <Op op>
Values mirrored(NodeReader& node) {
  return {ops::apply(op, {node.input(1), node.input(0)})};
}

template <Op op>
Values variadic(NodeReader& node) {
  const Values inputs = node.inputs();
  Value result = inputs[0];
  for (size_t i = 1; i < inputs.size(); ++i) result = ops::apply(op, {result, inputs[i]});
  return {result};
}

Values mean(NodeReader& node) {
  return {variadic<Op::Add>(node)[0] / static_cast<double>(node.inputs().size())};
}

Values mod(NodeReader& node) {
  return node.flag("fmod") ? elementwise<Op::Rem>(node) : binary<ops::floor_mod>(node);
}

Values bit_shift(NodeReader& node) {
  const std::string_view direction = required(node.text("direction"), "direction");
  require(direction == "LEFT" || direction == "RIGHT", R"(direction is {}, not "LEFT" or "RIGHT")",
          quote(direction));
  return direction == "LEFT" ? elementwise<Op::ShiftLeft>(node) : elementwise<Op::ShiftRight>(node);
}

/// Before opset 13 it also took integers.
Values erf(NodeReader& node) {
  const Value x = node.input(0);
  return {ops::cast(ops::erf(is_integer(x.dtype()) ? ops::cast(x, DType::F64) : x), x.dtype())};
}

Values where(NodeReader& node) {
  node.keep_halves();
  return elementwise<Op::Select>(node);
}

Values is_inf(NodeReader& node) {
  const Value x = node.input(0);
  const bool negative = node.integer("detect_negative").value_or(1) != 0;
  const bool positive = node.integer("detect_positive").value_or(1) != 0;
  if (!negative && !positive) return {ops::less(x, x)};
  const Value infinity = ops::scalar_like(x, std::numeric_limits<double>::infinity());
  if (negative && positive) return {ops::equal(ops::abs(x), infinity)};
  return {ops::equal(positive ? x : -x, infinity)};
}

Values cast_to(NodeReader& node, DType dtype) {
  node.keep_halves();
  node.ignore("saturate");  // These two bear only on 8-bit floats.
  node.ignore("round_mode");
  return {ops::cast(node.input(0), dtype)};
}

Values cast(NodeReader& node) {
  return cast_to(node, to_dtype(required(node.integer("to"), "to")));
}

Values cast_like(NodeReader& node) {
  node.keep_halves();
  return cast_to(node, node.input(1).dtype());
}

Values bit_cast(NodeReader& node) {
  node.keep_halves();
  return {ops::bitcast(node.input(0), to_dtype(required(node.integer("to"), "to")))};
}

}  // namespace

const OperatorTable arithmetic_operators{
    {"Abs", elementwise<Op::Abs>},
    {"Acos", unary<ops::acos>},
    {"Acosh", unary<ops::acosh>},
    {"Add", elementwise<Op::Add>},
    {"And", elementwise<Op::And>},
    {"Asin", unary<ops::asin>},
    {"Asinh", unary<ops::asinh>},
    {"Atan", elementwise<Op::Atan>},
    {"Atanh", unary<ops::atanh>},
    {"BitCast", bit_cast},
    {"BitShift", bit_shift},
    {"BitwiseAnd", elementwise<Op::And>},
    {"BitwiseNot", elementwise<Op::Not>},
    {"BitwiseOr", elementwise<Op::Or>},
    {"BitwiseXor", elementwise<Op::Xor>},
    {"Cast", cast},
    {"CastLike", cast_like},
    {"Ceil", elementwise<Op::Ceil>},
    {"Cos", elementwise<Op::Cos>},
    {"Cosh", unary<ops::cosh>},
    {"Div", elementwise<Op::Div>},
    {"Equal", elementwise<Op::Equal>},
    {"Erf", erf},
    {"Exp", elementwise<Op::Exp>},
    {"Expm1", unary<ops::expm1>},
    {"Floor", elementwise<Op::Floor>},
    {"Greater", mirrored<Op::Less>},
    {"GreaterOrEqual", mirrored<Op::LessEqual>},
    {"IsInf", is_inf},
    {"IsNaN", unary<ops::is_nan>},
    {"Less", elementwise<Op::Less>},
    {"LessOrEqual", elementwise<Op::LessEqual>},
    {"Log", elementwise<Op::Log>},
    {"Log1p", unary<ops::log1p>},
    {"Max", variadic<Op::Max>},
    {"Mean", mean},
    {"Min", variadic<Op::Min>},
    {"Mod", mod},
    {"Mul", elementwise<Op::Mul>},
    {"Neg", elementwise<Op::Neg>},
    {"Not", elementwise<Op::Not>},
    {"Or", elementwise<Op::Or>},
    {"Pow", binary<ops::pow>},
    {"Reciprocal", unary<ops::reciprocal>},
    {"Round", elementwise<Op::Round>},
    {"Sign", unary<ops::sign>},
    {"Sin", elementwise<Op::Sin>},
    {"Sinh", unary<ops::sinh>},
    {"Sqrt", elementwise<Op::Sqrt>},
    {"Sub", elementwise<Op::Sub>},
    {"Sum", variadic<Op::Add>},
    {"Tan", unary<ops::tan>},
    {"Tanh", elementwise<Op::Tanh>},
    {"Where", where},
    {"Xor", elementwise<Op::Xor>},
};

}  // namespace trivet::onnx
