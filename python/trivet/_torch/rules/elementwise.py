"""Operators on each element alone."""

import math
from collections.abc import Callable
from typing import Any

from trivet._torch.rules.table import (
    Call,
    arithmetic,
    compute_type,
    is_float,
    ops,
    rule,
    type_of,
    where,
)
from trivet._value import Value


def _applying(op: str) -> Callable[..., Value]:
    return lambda *operands: ops.apply(op, operands)


def _rounding(op: str) -> Callable[[Value], Value]:
    return lambda x: ops.apply(op, [x]) if is_float(x) else x


def _logical(op: str, on_bools: str) -> Callable[[Value, Value], Value]:
    return lambda a, b: ops.apply(on_bools if type_of(a) == "bool" else op, [a, b])


def _truncate(x: Value) -> Value:
    return where(x < 0, ops.apply("ceil", [x]), ops.apply("floor", [x])) if is_float(x) else x


def _floor_divide(a: Value, b: Value) -> Value:
    if not is_float(a):
        return a // b
    # The quotient itself may round up to a whole number that the remainder does not reach.
    rest = ops.apply("rem", [a, b])
    is_above = ops.cast(rest, "bool") & ((rest < 0) ^ (b < 0))
    whole = ops.apply("round", [(a - rest) / b - is_above.astype(type_of(a))])
    # Those that are 0 keep the quotient's sign.
    whole = where(ops.cast(whole, "bool"), whole, a / b * 0)
    return where(ops.cast(b, "bool"), whole, a / b)


def _sign(x: Value) -> Value:
    """That of a NaN is 0."""
    if type_of(x) == "bool":
        return x
    return (x > 0).astype(type_of(x)) - (x < 0).astype(type_of(x))


def _ignoring_nan(op: str, on_bools: str) -> Callable[[Value, Value], Value]:
    def extreme(a: Value, b: Value) -> Value:
        return where(ops.is_nan(a), b, where(ops.is_nan(b), a, _logical(op, on_bools)(a, b)))

    return extreme


_PLAIN = "neg abs sqrt exp log erf tanh sin cos atan"
_COMPOSITE = """reciprocal log1p expm1 log2 log10 erfc hypot atan2 tan asin acos sinh cosh asinh
    acosh atanh sigmoid mish"""

# All their operands take the result's type.
_FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: _applying(name) for name in _PLAIN.split()},
    **{name: getattr(ops, name) for name in _COMPOSITE.split()},
    "floor": _rounding("floor"),
    "ceil": _rounding("ceil"),
    "round.default": _rounding("round"),
    "trunc": _truncate,
    "rsqrt": lambda x: ops.reciprocal(ops.apply("sqrt", [x])),
    "exp2": lambda x: 2**x,
    "relu": ops.relu,
    "silu": lambda x: x * ops.sigmoid(x),
    "hardsigmoid": lambda x: ops.hard_sigmoid(x, 1 / 6, 0.5),
    "hardswish": ops.hard_swish,
    "hardtanh": ops.clip,
    "leaky_relu": ops.leaky_relu,
    "mul": _logical("mul", "and"),
    "maximum": _logical("max", "or"),
    "minimum": _logical("min", "and"),
    "fmax": _ignoring_nan("max", "or"),
    "fmin": _ignoring_nan("min", "and"),
    "fmod": _applying("rem"),
    "remainder": ops.floor_mod,
    "floor_divide": _floor_divide,
    "sign": _sign,
    "bitwise_left_shift": _applying("shift_left"),
    "bitwise_right_shift": _applying("shift_right"),
    "__lshift__": _applying("shift_left"),
    "__rshift__": _applying("shift_right"),
    **{
        form.format(op): _applying(op)
        for op in ("and", "or", "xor", "not")
        for form in ("bitwise_{}", "logical_{}", "__{}__")
    },
}

_COMPARISONS: dict[str, Callable[[Value, Value], Value]] = {
    "eq": _applying("equal"),
    "ne": lambda a, b: ~ops.apply("equal", [a, b]),
    "lt": lambda a, b: a < b,
    "le": lambda a, b: a <= b,
    "gt": lambda a, b: a > b,
    "ge": lambda a, b: a >= b,
}


def _add_function(name: str, function: Callable[..., Value]) -> None:
    arithmetic(name)(lambda call, *operands: function(*map(call.value, operands)))


def _add_comparison(name: str, compare: Callable[[Value, Value], Value]) -> None:
    @rule(name)
    def build(call: Call, *operands: Any) -> Value:
        # A number is rounded to a 16-bit tensor's type first, and bools have no order.
        common = call.common_type
        wide = "uint8" if common == "bool" else compute_type(common)
        return compare(*(ops.cast(call.value(x, common), wide) for x in operands))


for _name, _function in _FUNCTIONS.items():
    _add_function(_name, _function)
for _name, _function in _COMPARISONS.items():
    _add_comparison(_name, _function)


def _scaled(call: Call, x: Any, alpha: Any) -> Value:
    return call.value(x) if alpha == 1 else call.value(x) * call.value(alpha)


@arithmetic("add")
def add(call: Call, a: Any, b: Any, alpha: Any = 1) -> Value:
    return _logical("add", "or")(call.value(a), _scaled(call, b, alpha))


@arithmetic("sub")
def sub(call: Call, a: Any, b: Any, alpha: Any = 1) -> Value:
    return call.value(a) - _scaled(call, b, alpha)


@arithmetic("rsub")
def rsub(call: Call, a: Any, b: Any, alpha: Any = 1) -> Value:
    return sub(call, b, a, alpha)


@arithmetic("div", "true_divide")
def div(call: Call, a: Any, b: Any, rounding_mode: str | None = None) -> Value:
    a, b = call.value(a), call.value(b)
    if rounding_mode == "floor":
        return _floor_divide(a, b)
    quotient = ops.apply("div", [a, b])
    return _truncate(quotient) if rounding_mode else quotient


@arithmetic("pow")
def power(call: Call, base: Any, exponent: Any) -> Value:
    base = call.value(base)
    if not isinstance(exponent, int | float) or exponent not in (0.5, -0.5, -1, -2):
        return ops.pow(base, call.value(exponent))
    # PyTorch's own short cuts. A root differs from the power at -0 and at minus infinity.
    plain = ops.apply("sqrt", [base]) if abs(exponent) == 0.5 else base
    plain = plain * plain if exponent == -2 else plain
    return plain if exponent > 0 else ops.reciprocal(plain)


@arithmetic("clamp", "clamp_min")
def clamp(call: Call, x: Value, low: Any, high: Any = None) -> Value:
    return ops.clip(x, *(None if bound is None else call.value(bound) for bound in (low, high)))


@arithmetic("clamp_max")
def clamp_max(call: Call, x: Value, high: Any) -> Value:
    return clamp(call, x, None, high)


@arithmetic("relu6")
def relu6(call: Call, x: Value) -> Value:
    return clamp(call, x, 0, 6)


@arithmetic("gelu")
def gelu(call: Call, x: Value, approximate: str = "none") -> Value:
    return ops.gelu_tanh(x) if approximate == "tanh" else ops.gelu(x)


@arithmetic("elu")
def elu(call: Call, x: Value, alpha: float, scale: float, input_scale: float) -> Value:
    return where(x < 0, ops.expm1(x * input_scale) * alpha, x) * scale


@arithmetic("softplus")
def softplus(call: Call, x: Value, beta: float, threshold: float) -> Value:
    return where(x * beta > threshold, x, ops.softplus(x * beta) / beta)


@rule("isnan")
def isnan(call: Call, x: Value) -> Value:
    return ops.is_nan(x)


@rule("isinf")
def isinf(call: Call, x: Value) -> Value:
    if not is_float(x):
        return call.filled(False, x.shape)
    return ops.apply("equal", [abs(x), call.value(math.inf, type_of(x))])


@rule("where.self", "where.ScalarSelf", "where.ScalarOther", "where.Scalar")
def choose(call: Call, test: Value, a: Any, b: Any) -> Value:
    return where(call.value(test, "bool"), call.value(a, call.dtype), call.value(b, call.dtype))


@rule("masked_fill")
def masked_fill(call: Call, x: Value, mask: Value, fill: Any) -> Value:
    return choose(call, mask, fill, x)
