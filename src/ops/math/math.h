// Composites of arithmetic: element by element, and over axes. Operands broadcast as in NumPy.
#pragma once

#include "ir/primitives/builder.h"

namespace trivet::ops {

inline Value abs(Value x) { return apply(Op::Abs, {x}); }
inline Value sqrt(Value x) { return apply(Op::Sqrt, {x}); }
inline Value exp(Value x) { return apply(Op::Exp, {x}); }
inline Value log(Value x) { return apply(Op::Log, {x}); }
inline Value erf(Value x) { return apply(Op::Erf, {x}); }
inline Value tanh(Value x) { return apply(Op::Tanh, {x}); }
inline Value sin(Value x) { return apply(Op::Sin, {x}); }
inline Value cos(Value x) { return apply(Op::Cos, {x}); }
inline Value atan(Value x) { return apply(Op::Atan, {x}); }
inline Value minimum(Value a, Value b) { return apply(Op::Min, {a, b}); }
inline Value maximum(Value a, Value b) { return apply(Op::Max, {a, b}); }
inline Value equal(Value a, Value b) { return apply(Op::Equal, {a, b}); }
inline Value less(Value a, Value b) { return apply(Op::Less, {a, b}); }
inline Value select(Value test, Value a, Value b) { return apply(Op::Select, {test, a, b}); }

Value reciprocal(Value x);
/// `log(1 + x)`, accurate near 0.
Value log1p(Value x);
/// `exp(x) - 1`, accurate near 0.
Value expm1(Value x);
Value sign(Value x);
Value is_nan(Value x);
/// The remainder that has the divisor's sign, as Python's `%` does.
Value floor_mod(Value a, Value b);
/// The result has `base`'s element type, whatever `exponent`'s is.
Value pow(Value base, Value exponent);

/// `size` as a scalar of `like`'s element type.
Value dim_like(Value like, const Dim& size);

// Like `reduce`, these leave each of `axes` with size 1.

inline Value sum(Value x, const Axes& axes) { return reduce(Op::Add, x, axes); }
Value mean(Value x, const Axes& axes);
Value log_sum_exp(Value x, const Axes& axes);

}  // namespace trivet::ops
