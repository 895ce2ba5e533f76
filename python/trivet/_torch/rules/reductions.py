"""Reductions, scans and sorting. PyTorch lets them name axis 0 of a scalar."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from trivet._torch.rules.table import Call, arithmetic, as_vector, compute_type, ops, product, rule
from trivet._value import Size, Value

_Axes = int | Sequence[int] | None
_Reduce = Callable[[Value, list[int]], Value]


def _axes(x: Value, given: _Axes) -> list[int]:
    """None given means all."""
    listed = [given] if isinstance(given, int) else given
    return list(listed if listed and x.ndim else range(x.ndim))


def _reduced(reduce: _Reduce, x: Value, given: _Axes = None, keep: bool = False) -> Value:
    axes = _axes(x, given)
    result = reduce(x, axes)
    return result if keep else ops.squeeze(result, axes)


def _add_reduction(reduce: _Reduce, *names: str) -> None:
    arithmetic(*names)(lambda call, *arguments: _reduced(reduce, *arguments))


_add_reduction(partial(ops.reduce, "add"), "sum")
_add_reduction(partial(ops.reduce, "mul"), "prod")
_add_reduction(partial(ops.reduce, "max"), "amax", "max.default")
_add_reduction(partial(ops.reduce, "min"), "amin", "min.default")
_add_reduction(ops.mean, "mean")
_add_reduction(ops.log_sum_exp, "logsumexp")


def _test(op: str, call: Call, x: Value, axes: _Axes = None, keep: bool = False) -> Value:
    x = ops.cast(x, "bool")
    return x if axes == [] else _reduced(partial(ops.reduce, op), x, axes, keep)


def _position(op: str, call: Call, x: Value, axis: int | None, keep: bool) -> Value:
    if axis is None or not x.ndim:
        return ops.reshape(ops.arg_extreme(op, ops.reshape(x, [-1]), 0), call.shape)
    found = ops.arg_extreme(op, x, axis)
    return found if keep else ops.squeeze(found, [axis])


def _extreme(op: str, call: Call, x: Value, axis: int, keep: bool) -> list[Value]:
    return [_reduced(partial(ops.reduce, op), x, axis, keep), _position(op, call, x, axis, keep)]


def _scan(op: str, call: Call, x: Value, axis: int) -> Value:
    return ops.scan(op, x, axis) if x.ndim else x


rule("any")(partial(_test, "max"))
rule("all")(partial(_test, "min"))
rule("argmax")(partial(_position, "max"))
rule("argmin")(partial(_position, "min"))
arithmetic("max.dim")(partial(_extreme, "max"))
arithmetic("min.dim")(partial(_extreme, "min"))
arithmetic("cumsum")(partial(_scan, "add"))
arithmetic("cumprod")(partial(_scan, "mul"))


@arithmetic("var_mean.correction")
def var_mean(
    call: Call, x: Value, given: _Axes, correction: Any = None, keepdim: bool = False
) -> list[Value]:
    axes = _axes(x, given)
    count = product([x.shape[axis] for axis in axes])
    mean, variance = ops.moments(x, axes)
    freedom = ops.relu(call.value(count) - (1 if correction is None else correction))
    results = [variance * (call.value(count) / freedom), mean]
    return results if keepdim else [ops.squeeze(result, axes) for result in results]


@arithmetic("var.correction")
def var(call: Call, x: Value, axes: _Axes, **options: Any) -> Value:
    return var_mean(call, x, axes, **options)[0]


@arithmetic("var.dim")
def var_by_flag(call: Call, x: Value, axes: _Axes, unbiased: bool, keep: bool) -> Value:
    return var_mean(call, x, axes, int(unbiased), keep)[0]


@arithmetic("linalg_vector_norm")
def vector_norm(call: Call, x: Value, order: float, axes: _Axes, keep: bool) -> Value:
    def norm(x: Value, axes: list[int]) -> Value:
        if abs(order) == float("inf"):
            return ops.reduce("max" if order > 0 else "min", abs(x), axes)
        if order == 0:
            return ops.reduce("add", call.value(ops.cast(x, "bool")), axes)
        if order == 1:
            return ops.reduce("add", abs(x), axes)
        if order == 2:
            return ops.apply("sqrt", [ops.reduce("add", x * x, axes)])
        return ops.reduce("add", abs(x) ** order, axes) ** (1 / order)

    return _reduced(norm, x, axes, keep)


@arithmetic("softmax", "_softmax")
def softmax(call: Call, x: Value, axis: int, dtype: Any) -> Value:
    return ops.softmax(x, _axes(x, axis))


@arithmetic("log_softmax", "_log_softmax")
def log_softmax(call: Call, x: Value, axis: int, dtype: Any) -> Value:
    return ops.log_softmax(x, _axes(x, axis))


@rule("sort")
def sort(
    call: Call, x: Value, dim: int = -1, descending: bool = False, stable: bool = True
) -> list[Value]:
    return topk(call, x, None, dim, descending, True)


@rule("topk")
def topk(
    call: Call, x: Value, count: Size | None, axis: int, largest: bool, in_order: bool
) -> list[Value]:
    places = ops.argsort(ops.cast(as_vector(x), compute_type(call.dtype)), axis, largest, count)
    results = [ops.gather_elements(as_vector(x), places, axis), places]
    return results if x.ndim else [ops.reshape(result, []) for result in results]
