"""The builder's functions. Each adds to the graph of its operands, which are `trivet.Value`s.

Layers take their operands as PyTorch's `functional` does: images are [batch, channels, space...].
"""

from collections.abc import Callable as _Callable
from collections.abc import Sequence as _Sequence

from trivet import _core
from trivet._errors import InputError as _InputError
from trivet._value import Operand as _Operand
from trivet._value import Size as _Size
from trivet._value import Value as _Value
from trivet._value import alike as _alike
from trivet._value import like as _like
from trivet._value import operator as _operator

_ops = _core.ops
_PerAxis = int | _Sequence[_Size]


def _unary(name: str) -> _Callable[[_Value], _Value]:
    composite = getattr(_ops, name, None)

    def function(x: _Value) -> _Value:
        return composite(x) if composite else _ops.apply(name, [x])

    function.__name__ = function.__qualname__ = name
    return _operator(function)


sqrt, exp, log, erf, tanh = map(_unary, ("sqrt", "exp", "log", "erf", "tanh"))
sin, cos, floor, ceil = map(_unary, ("sin", "cos", "floor", "ceil"))
relu, sigmoid = map(_unary, ("relu", "sigmoid"))


@_operator
def gelu(x: _Value, approximate: bool = False) -> _Value:
    """It uses erf, or tanh if `approximate` is true."""
    return _ops.gelu_tanh(x) if approximate else _ops.gelu(x)


@_operator
def leaky_relu(x: _Value, slope: _Operand = 0.01) -> _Value:
    return _ops.leaky_relu(x, _like(x, slope))


@_operator
def clip(x: _Value, low: _Operand | None = None, high: _Operand | None = None) -> _Value:
    return _ops.clip(x, _optional(x, low), _optional(x, high))


@_operator
def minimum(a: _Operand, b: _Operand) -> _Value:
    return _ops.apply("min", _alike(a, b))


@_operator
def maximum(a: _Operand, b: _Operand) -> _Value:
    return _ops.apply("max", _alike(a, b))


@_operator
def equal(a: _Operand, b: _Operand) -> _Value:
    return _ops.apply("equal", _alike(a, b))


@_operator
def where(condition: _Value, a: _Operand, b: _Operand) -> _Value:
    """Gives `a` where `condition` holds, and else `b`. Two numbers give float32."""
    if not isinstance(a, _Value) and not isinstance(b, _Value):
        a = _like(condition.astype("float32"), a)
    return _ops.apply("select", [condition, *_alike(a, b)])


@_operator
def softmax(x: _Value, axis: int = -1) -> _Value:
    return _ops.softmax(x, [axis])


@_operator
def log_softmax(x: _Value, axis: int = -1) -> _Value:
    return _ops.log_softmax(x, [axis])


@_operator
def einsum(equation: str, *operands: _Operand) -> _Value:
    return _ops.einsum(equation, _alike(*operands))


@_operator
def concat(values: _Sequence[_Operand], axis: int = 0) -> _Value:
    return _ops.concat(_alike(*values), axis)


@_operator
def stack(values: _Sequence[_Operand], axis: int = 0) -> _Value:
    return _ops.concat([_ops.unsqueeze(x, [axis]) for x in _alike(*values)], axis)


@_operator
def broadcast_to(x: _Value, shape: _Sequence[_Size]) -> _Value:
    return _ops.broadcast_to(x, shape)


@_operator
def pad(x: _Value, widths: _Sequence[tuple[_Size, _Size]], value: float = 0) -> _Value:
    """`widths` has what goes before and after, for each axis."""
    return _ops.pad(x, [pair[0] for pair in widths], [pair[1] for pair in widths], _like(x, value))


@_operator
def take(table: _Value, indices: _Value | _Sequence[int], axis: int = 0) -> _Value:
    """It works as NumPy's does. With the default axis, it looks up embeddings."""
    if not isinstance(indices, _Value):
        indices = table._held.graph.constant(list(indices))
    return _ops.take(table, indices, axis)


@_operator
def positions(x: _Value, axis: int = -1) -> _Value:
    """Gives the int64 vector 0, 1, 2 and so on, as long as that axis of `x`."""
    return _ops.range(x._held.graph, 0, x.shape[axis], 1)


@_operator
def linear(x: _Value, weight: _Operand, bias: _Operand | None = None) -> _Value:
    """`weight` is [out, in]."""
    return _ops.dense(x, _like(x, weight), _optional(x, bias))


@_operator
def conv(
    x: _Value,
    weight: _Operand,
    bias: _Operand | None = None,
    stride: _PerAxis = 1,
    padding: _PerAxis = 0,
    dilation: _PerAxis = 1,
    groups: int = 1,
) -> _Value:
    """`weight` is [out, in / groups, window...], for any number of spatial axes."""
    kernel = _like(x, weight)
    window = _window(x, kernel.shape[2:], stride, padding, dilation)
    return _ops.convolution(x, kernel, _optional(x, bias), window, groups)


@_operator
def conv_transpose(
    x: _Value,
    weight: _Operand,
    bias: _Operand | None = None,
    stride: _PerAxis = 1,
    padding: _PerAxis = 0,
    dilation: _PerAxis = 1,
    groups: int = 1,
) -> _Value:
    """`weight` is [in, out / groups, window...]."""
    kernel = _like(x, weight)
    window = _window(x, kernel.shape[2:], stride, padding, dilation)
    return _ops.transposed_convolution(x, kernel, _optional(x, bias), window, groups)


@_operator
def max_pool(
    x: _Value, size: _PerAxis, stride: _PerAxis | None = None, padding: _PerAxis = 0
) -> _Value:
    """The stride is the window's size by default."""
    window = _window(x, size, size if stride is None else stride, padding)
    return _ops.max_pool(x, window, _ops.Rounding.DOWN)


@_operator
def avg_pool(
    x: _Value, size: _PerAxis, stride: _PerAxis | None = None, padding: _PerAxis = 0
) -> _Value:
    """The stride is the window's size by default. Padding counts in the divisor."""
    window = _window(x, size, size if stride is None else stride, padding)
    return _ops.average_pool(x, window, _ops.Rounding.DOWN, True)


@_operator
def batch_norm(
    x: _Value,
    mean: _Operand,
    variance: _Operand,
    weight: _Operand,
    bias: _Operand,
    eps: float = 1e-5,
) -> _Value:
    _, gamma, beta, centre, spread = _alike(x, weight, bias, mean, variance)
    return _ops.batch_norm(x, gamma, beta, centre, spread, eps)


@_operator
def layer_norm(
    x: _Value, weight: _Operand, bias: _Operand | None = None, eps: float = 1e-5
) -> _Value:
    """Normalises over as many last axes as `weight` has."""
    scale = _like(x, weight)
    return _ops.layer_norm(x, scale, _optional(x, bias), -max(scale.ndim, 1), eps)


@_operator
def attention(
    query: _Value,
    key: _Value,
    value: _Value,
    mask: _Value | None = None,
    scale: float | None = None,
) -> _Value:
    """The operands are [batch, heads, length, width].

    A bool mask is true where a query sees a key. Any other mask is added to the scores.
    """
    if mask is not None and mask._held.dtype == "bool":
        return _ops.attention(query, key, value, None, mask, scale)
    return _ops.attention(query, key, value, mask, None, scale)


def _optional(model: _Value, operand: _Operand | None) -> _Value | None:
    return None if operand is None else _like(model, operand)


def _window(
    x: _Value, size: _PerAxis, stride: _PerAxis, padding: _PerAxis, dilation: _PerAxis = 1
) -> _ops.Window:
    def each(given: _PerAxis) -> list[_Size]:
        values: list[_Size] = (
            list(given) if isinstance(given, _Sequence) else [given] * (x.ndim - 2)
        )
        if len(values) != x.ndim - 2:
            raise _InputError(f"{given} should have a number for each spatial axis of {x!r}")
        return values

    return _ops.Window(each(size), each(stride), each(dilation), each(padding), each(padding))
