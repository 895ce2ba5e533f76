// Functions of one element, and casts.
#include <numbers>

#include "frontend/mxnet/operators.h"
#include "ops/math/math.h"
#include "ops/math/special.h"
#include "ops/math/trigonometry.h"

namespace trivet::mxnet {
namespace {

Value negative(Value x) { return -x; }
Value square(Value x) { return x * x; }
Value inverse_root(Value x) { return ops::reciprocal(ops::sqrt(x)); }
Value degrees(Value x) { return x * (180 / std::numbers::pi); }
Value radians(Value x) { return x * (std::numbers::pi / 180); }

Value floor(Value x) { return is_float(x.dtype()) ? ops::apply(Op::Floor, {x}) : x; }
Value ceil(Value x) { return is_float(x.dtype()) ? ops::apply(Op::Ceil, {x}) : x; }

/// `function` of the magnitude, with the sign of `x`.
template <Value (*function)(Value)>
Value odd(Value x) {
  const Value magnitude = function(ops::abs(x));
  return ops::sign(x) * magnitude;
}

Value inverse_cube_root(Value x) { return ops::reciprocal(ops::cbrt(x)); }

/// The nearest whole number, where `test` tells a fraction that rounds down from a half.
template <Op test>
Value nearest(Value x) {
  if (!is_float(x.dtype())) return x;
  const Value below = floor(x);
  const Value stays = ops::apply(test, {x - below, ops::scalar_like(x, 0.5)});
  return ops::select(stays, below, below + 1);
}

Value is_zero(Value x) { return ops::apply(Op::Not, {ops::cast(x, DType::Bool)}); }
Value logical_not(Value x) { return ops::cast(is_zero(x), x.dtype()); }

Values divide_by_root_of_width(NodeReader& node) {
  const Value x = node.input(0);
  const Dim& width = x.dim(ops::checked_axis(-1, x.rank()));
  return {x / ops::sqrt(ops::dim_like(x, width))};
}

Values copy(NodeReader& node) { return {node.stored(0)}; }

/// Sparse tensors are dense here.
Values cast_storage(NodeReader& node) {
  node.ignore({"stype"});
  return copy(node);
}

Values cast(NodeReader& node) {
  const std::optional<DType> type = node.dtype("dtype");
  require(type.has_value(), "attribute \"dtype\" is missing");
  return {ops::cast(node.stored(0), *type)};
}

}  // namespace

const OperatorTable function_operators{
    {"Cast cast", cast},
    {"_contrib_div_sqrt_dim", divide_by_root_of_width},
    {"_copy identity _npi_copy BlockGrad stop_gradient", copy},
    {"_npi_logical_not", unary<is_zero>},
    {"abs _npi_absolute", unary<ops::abs>},
    {"arccos _npi_arccos", unary<ops::acos>},
    {"arccosh _npi_arccosh", unary<ops::acosh>},
    {"arcsin _npi_arcsin", unary<ops::asin>},
    {"arcsinh _npi_arcsinh", unary<ops::asinh>},
    {"arctan _npi_arctan", unary<ops::atan>},
    {"arctanh _npi_arctanh", unary<ops::atanh>},
    {"cast_storage", cast_storage},
    {"cbrt _npi_cbrt", unary<ops::cbrt>},
    {"ceil _npi_ceil", unary<ceil>},
    {"cos _npi_cos", unary<ops::cos>},
    {"cosh _npi_cosh", unary<ops::cosh>},
    {"degrees _npi_degrees", unary<degrees>},
    {"erf", unary<ops::erf>},
    {"exp _npi_exp", unary<ops::exp>},
    {"expm1 _npi_expm1", unary<ops::expm1>},
    {"floor _npi_floor", unary<floor>},
    {"log _npi_log", unary<ops::log>},
    {"log10 _npi_log10", unary<ops::log10>},
    {"log1p _npi_log1p", unary<ops::log1p>},
    {"log2 _npi_log2", unary<ops::log2>},
    {"logical_not", unary<logical_not>},
    {"negative _npi_negative", unary<negative>},
    {"radians _npi_radians", unary<radians>},
    {"rcbrt", unary<inverse_cube_root>},
    {"reciprocal _npi_reciprocal", unary<ops::reciprocal>},
    {"rint _npi_rint", unary<nearest<Op::LessEqual>>},  // MXNet's rounds halves down.
    {"round", unary<odd<nearest<Op::Less>>>},
    {"rsqrt", unary<inverse_root>},
    {"sign _npi_sign", unary<ops::sign>},
    {"sin _npi_sin", unary<ops::sin>},
    {"sinh _npi_sinh", unary<ops::sinh>},
    {"sqrt _npi_sqrt", unary<ops::sqrt>},
    {"square _npi_square", unary<square>},
    {"tan _npi_tan", unary<ops::tan>},
    {"tanh _npi_tanh", unary<ops::tanh>},
    {"trunc fix _npi_trunc _npi_fix", unary<odd<floor>>},
};

}  // namespace trivet::mxnet
