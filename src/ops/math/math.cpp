#include "ops/math/math.h"

#include <limits>

#include "ir/reference/known.h"

namespace trivet::ops {
namespace {

/// By squaring and multiplying, since an int64 does not survive a trip through a float.
Value integer_pow(Value base, Value exponent) {
  const auto bit = [&](size_t i) {
    const Value shifted = apply(Op::ShiftRight, {exponent, scalar_like(exponent, double(i))});
    return cast(apply(Op::And, {shifted, scalar_like(exponent, 1)}), DType::Bool);
  };
  const Value one = scalar_like(base, 1);
  // An inverse is 0, 1 or -1, so a negative exponent's own bits give its power.
  const Value inverse = select(equal(abs(base), one), base, scalar_like(base, 0));
  Value square = select(less(exponent, scalar_like(exponent, 0)), inverse, base);
  Value result = select(bit(0), square, one);
  for (size_t i = 1; i < 8 * size_of(exponent.dtype()); ++i) {
    square = square * square;
    result = result * select(bit(i), square, one);
  }
  return result;
}

}  // namespace

Value reciprocal(Value x) { return scalar_like(x, 1) / x; }

Value log1p(Value x) {
  const Value rounded = x + 1;
  const Value kept = rounded - 1;
  // `log(rounded) / kept` changes slowly, so scaling it by the true `x` undoes the rounding.
  const Value scaled = log(rounded) / kept * x;
  const Value infinite = equal(x, scalar_like(x, std::numeric_limits<double>::infinity()));
  return select(apply(Op::Or, {equal(kept, scalar_like(x, 0)), infinite}), x, scaled);
}

// tanh(x / 2) is (e^x - 1) / (e^x + 1), and nothing cancels in this product.
Value expm1(Value x) { return tanh(x * 0.5) * (exp(x) + 1); }

Value sign(Value x) {
  const Value zero = scalar_like(x, 0);
  // The product keeps a NaN. It makes 0 of a denormal, which under `fast_math` compares as 0.
  const Value otherwise = select(less(x, zero), scalar_like(x, -1), x * zero);
  return select(less(zero, x), scalar_like(x, 1), otherwise);
}

Value is_nan(Value x) { return apply(Op::Not, {equal(x, x)}); }

Value floor_mod(Value a, Value b) {
  const Value zero = scalar_like(a, 0);
  const Value rest = apply(Op::Rem, {a, b});
  const Value negative = less(b, zero);
  const Value result = select(select(negative, less(zero, rest), less(rest, zero)), rest + b, rest);
  if (!is_float(a.dtype())) return result;
  return select(negative, -abs(result), abs(result));  // A zero has a sign too.
}

Value pow(Value base, Value exponent) {
  const double n = convert(present_scalar(exponent).value_or(Scalar()), DType::F64).real;
  if ((n == 2 || n == 3) && known_scalar(exponent)) {
    const Dims shape = broadcast_shapes(base.graph(), base.shape(), exponent.shape());
    return broadcast_to(n == 2 ? base * base : base * base * base, shape);
  }
  if (is_float(base.dtype())) return apply(Op::Pow, {base, cast(exponent, base.dtype())});
  if (!is_float(exponent.dtype())) return integer_pow(base, exponent);
  return cast(pow(cast(base, DType::F64), exponent), base.dtype());
}

Value dim_like(Value like, const Dim& size) {
  if (size.is_constant()) return scalar(like.graph(), make_integer(like.dtype(), size.value()));
  return cast(sizes(like.graph(), {size}, {}), like.dtype());
}

Value mean(Value x, const Axes& axes) {
  if (is_integer(x.dtype()) && size_of(x.dtype()) < sizeof(int64_t)) {
    return cast(mean(cast(x, DType::I64), axes), x.dtype());  // Or the sum could wrap.
  }
  const Value total = sum(x, axes);
  Dim count = 1;
  for (const int64_t axis : axes) count = count * x.dim(axis);
  return total / dim_like(x, is_float(x.dtype()) ? count : max(count, 1));
}

Value log_sum_exp(Value x, const Axes& axes) {
  const Value top = reduce(Op::Max, x, axes);
  // Subtracting an infinite maximum from itself would give NaN.
  const Value finite = less(abs(top), scalar_like(x, std::numeric_limits<double>::infinity()));
  const Value shift = select(finite, top, scalar_like(x, 0));
  return log(sum(exp(x - shift), axes)) + shift;
}

}  // namespace trivet::ops
