// Operations on two tensors, or on a tensor and a number. Each comes in several forms.
#include "frontend/mxnet/axes.h"
#include "frontend/mxnet/operators.h"
#include "ops/math/math.h"
#include "ops/math/special.h"

namespace trivet::mxnet {
namespace {

using Binary = Value (*)(Value, Value);

Value truth(Value x) { return ops::cast(x, DType::Bool); }

template <Op op>
Value logical(Value a, Value b) {
  return ops::apply(op, {truth(a), truth(b)});
}

Value add(Value a, Value b) { return a.dtype() == DType::Bool ? logical<Op::Or>(a, b) : a + b; }
Value subtract(Value a, Value b) { return a - b; }
Value multiply(Value a, Value b) {
  return a.dtype() == DType::Bool ? logical<Op::And>(a, b) : a * b;
}
Value divide(Value a, Value b) { return a / b; }
Value true_divide(Value a, Value b) {
  return is_float(a.dtype()) ? a / b : divide(ops::cast(a, DType::F32), ops::cast(b, DType::F32));
}
Value modulo(Value a, Value b) {
  const Value zero = ops::scalar_like(a, 0);
  const Value is_zero = ops::equal(b, zero);
  const Value divisor = ops::select(is_zero, ops::scalar_like(b, 1), b);
  return ops::select(is_zero, zero, ops::floor_mod(a, divisor));
}
Value unequal(Value a, Value b) { return ops::apply(Op::Not, {ops::equal(a, b)}); }
Value at_most(Value a, Value b) { return ops::apply(Op::LessEqual, {a, b}); }

template <Binary operation>
Value swapped(Value a, Value b) {
  return operation(b, a);
}

/// Outside NumPy mode, a test gives 0 or 1 in its operands' type.
template <Binary test>
Value numeric(Value a, Value b) {
  return ops::cast(test(a, b), a.dtype());
}

/// Unlike NumPy, MXNet lets a float of any width win over an integer.
DType common_type(DType a, DType b) {
  if (a == b || b == DType::Bool) return a;
  if (a == DType::Bool) return b;
  if (is_float(a) != is_float(b)) return is_float(a) ? a : b;
  require(is_signed(a) == is_signed(b) && size_of(a) != size_of(b), "cannot combine {} with {}", a,
          b);
  return size_of(a) > size_of(b) ? a : b;
}

Value combine(Binary operation, Value a, Value b) {
  const DType type = common_type(a.dtype(), b.dtype());
  a = ops::cast(a, compute_type(type));
  const Value result = operation(a, ops::cast(b, compute_type(type)));
  return is_half(type) && result.dtype() == DType::F32 ? ops::cast(result, type) : result;
}

template <Binary operation>
Values broadcasting(NodeReader& node) {
  return {combine(operation, node.stored(0), node.stored(1))};
}

template <Binary operation>
Values same_shape(NodeReader& node) {
  const Value a = node.stored(0);
  return {combine(operation, a, ops::conform(node.stored(1), a.shape(), "the second operand"))};
}

template <Binary operation>
Values with_number(NodeReader& node) {
  Value x = node.input(0);
  const bool is_whole = node.flag("is_int", true);
  if (!is_float(x.dtype()) && !is_whole) x = ops::cast(x, DType::F64);
  if (x.dtype() == DType::Bool) x = ops::cast(x, DType::I64);
  return {operation(x, ops::scalar_like(x, node.real("scalar", 1)))};
}

Values add_all(NodeReader& node) {
  node.ignore({"num_args"});
  Value total;
  for (const Value x : node.inputs())
    total = total ? total + ops::conform(x, total.shape(), "an operand") : x;
  return {total};
}

/// Outside NumPy mode, a vector of conditions chooses whole rows.
Values where(NodeReader& node) {
  const Value a = node.stored(1);
  Value test = truth(node.stored(0));
  if (test.rank() == 1 && a.rank() > 1) test = along(test, a, 0);
  return {ops::select(test, a, node.stored(2))};
}

Values numpy_where(NodeReader& node) {
  return {ops::select(truth(node.stored(0)), node.stored(1), node.stored(2))};
}

template <bool number_if_true>
Values where_with_number(NodeReader& node) {
  const Value test = truth(node.stored(0));
  const Value x = node.stored(1);
  const Value number = ops::scalar_like(x, node.real("scalar", 0));
  return {number_if_true ? ops::select(test, number, x) : ops::select(test, x, number)};
}

constexpr Binary above = swapped<ops::less>;
constexpr Binary at_least = swapped<at_most>;

}  // namespace

const OperatorTable arithmetic_operators{
    {"elemwise_add _add _plus _Plus _grad_add", same_shape<add>},
    {"elemwise_sub _sub _minus _Minus", same_shape<subtract>},
    {"elemwise_mul _mul _Mul", same_shape<multiply>},
    {"elemwise_div _div _Div", same_shape<divide>},
    {"add_n ElementWiseSum", add_all},

    {"broadcast_add broadcast_plus _npi_add", broadcasting<add>},
    {"broadcast_sub broadcast_minus _npi_subtract", broadcasting<subtract>},
    {"broadcast_mul _npi_multiply", broadcasting<multiply>},
    {"broadcast_div", broadcasting<divide>},
    {"_npi_true_divide", broadcasting<true_divide>},
    {"broadcast_mod _mod _Mod _npi_mod", broadcasting<modulo>},
    {"broadcast_power _power _Power _npi_power", broadcasting<ops::pow>},
    {"broadcast_maximum _maximum _Maximum", broadcasting<ops::maximum>},
    {"broadcast_minimum _minimum _Minimum", broadcasting<ops::minimum>},
    {"broadcast_hypot _hypot _Hypot", broadcasting<ops::hypot>},

    {"_plus_scalar _PlusScalar _npi_add_scalar", with_number<add>},
    {"_minus_scalar _MinusScalar _npi_subtract_scalar", with_number<subtract>},
    {"_rminus_scalar _RMinusScalar _npi_rsubtract_scalar", with_number<swapped<subtract>>},
    {"_mul_scalar _MulScalar _npi_multiply_scalar", with_number<multiply>},
    {"_div_scalar _DivScalar", with_number<divide>},
    {"_rdiv_scalar _RDivScalar", with_number<swapped<divide>>},
    {"_npi_true_divide_scalar", with_number<true_divide>},
    {"_npi_rtrue_divide_scalar", with_number<swapped<true_divide>>},
    {"_mod_scalar _ModScalar _npi_mod_scalar", with_number<modulo>},
    {"_rmod_scalar _RModScalar _npi_rmod_scalar", with_number<swapped<modulo>>},
    {"_power_scalar _PowerScalar _npi_power_scalar", with_number<ops::pow>},
    {"_rpower_scalar _RPowerScalar _npi_rpower_scalar", with_number<swapped<ops::pow>>},
    {"_maximum_scalar _MaximumScalar", with_number<ops::maximum>},
    {"_minimum_scalar _MinimumScalar", with_number<ops::minimum>},
    {"_hypot_scalar _HypotScalar", with_number<ops::hypot>},

    {"broadcast_equal _equal", broadcasting<numeric<ops::equal>>},
    {"broadcast_not_equal _not_equal", broadcasting<numeric<unequal>>},
    {"broadcast_lesser _lesser", broadcasting<numeric<ops::less>>},
    {"broadcast_lesser_equal _lesser_equal", broadcasting<numeric<at_most>>},
    {"broadcast_greater _greater", broadcasting<numeric<above>>},
    {"broadcast_greater_equal _greater_equal", broadcasting<numeric<at_least>>},
    {"broadcast_logical_and _logical_and", broadcasting<numeric<logical<Op::And>>>},
    {"broadcast_logical_or _logical_or", broadcasting<numeric<logical<Op::Or>>>},
    {"broadcast_logical_xor _logical_xor", broadcasting<numeric<logical<Op::Xor>>>},
    {"_equal_scalar", with_number<numeric<ops::equal>>},
    {"_not_equal_scalar", with_number<numeric<unequal>>},
    {"_lesser_scalar", with_number<numeric<ops::less>>},
    {"_lesser_equal_scalar", with_number<numeric<at_most>>},
    {"_greater_scalar", with_number<numeric<above>>},
    {"_greater_equal_scalar", with_number<numeric<at_least>>},

    {"_npi_equal", broadcasting<ops::equal>},
    {"_npi_not_equal", broadcasting<unequal>},
    {"_npi_less", broadcasting<ops::less>},
    {"_npi_less_equal", broadcasting<at_most>},
    {"_npi_greater", broadcasting<above>},
    {"_npi_greater_equal", broadcasting<at_least>},
    {"_npi_logical_and", broadcasting<logical<Op::And>>},
    {"_npi_logical_or", broadcasting<logical<Op::Or>>},
    {"_npi_logical_xor", broadcasting<logical<Op::Xor>>},
    {"_npi_equal_scalar", with_number<ops::equal>},
    {"_npi_not_equal_scalar", with_number<unequal>},
    {"_npi_less_scalar", with_number<ops::less>},
    {"_npi_less_equal_scalar", with_number<at_most>},
    {"_npi_greater_scalar", with_number<above>},
    {"_npi_greater_equal_scalar", with_number<at_least>},

    {"where", where},
    {"_npi_where", numpy_where},
    {"_npi_where_lscalar", where_with_number<true>},
    {"_npi_where_rscalar", where_with_number<false>},
};

}  // namespace trivet::mxnet
