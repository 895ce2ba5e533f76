"""Tensors out of numbers and sizes, and the other way round."""

from typing import Any

from trivet._torch.rules.table import Call, compute_type, is_float, ops, rule, where
from trivet._value import Size, Value


@rule("zeros", "zeros_like", "new_zeros")
@rule("empty", "empty_like", "new_empty", "empty_strided", "new_empty_strided", "empty_permuted")
def zeros(call: Call, *_: Any) -> Value:
    return call.filled(0, call.shape)


@rule("ones", "ones_like", "new_ones")
def ones(call: Call, *_: Any) -> Value:
    return call.filled(1, call.shape)


@rule("full", "full_like", "new_full", "fill", "scalar_tensor")
def full(call: Call, *arguments: Any) -> Value:
    return call.filled(arguments[-1], call.shape)


@rule("arange")
def arange(call: Call, *bounds: Any) -> Value:
    start, end, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if not any(isinstance(x, float | Value) for x in (start, end)) and isinstance(step, int):
        values = ops.range(call.graph, start, end, step)
        is_known = call.sizes.knows(call.result.shape[0])
        return ops.conform(values, call.shape, "the range") if is_known else values
    dtype = "float64" if "float" in call.dtype else "int64"
    steps = call.value(ops.range(call.graph, 0, call.shape[0], 1), dtype)
    return steps * _rounded(call, step, dtype) + _rounded(call, start, dtype)


def _rounded(call: Call, number: Any, dtype: str) -> Value:
    return ops.cast(call.value(number, "float64" if isinstance(number, float) else dtype), dtype)


@rule("linspace")
def linspace(call: Call, first: Any, last: Any, count: Size) -> Value:
    """Each half is counted from its own end, in steps that are rounded as PyTorch's are."""
    dtype = compute_type(call.dtype) if "float" in call.dtype else "float64"
    start, end = (ops.cast(_rounded(call, x, call.dtype), dtype) for x in (first, last))
    step = call.value((end - start) / call.value(ops.size_max(count - 1, 1), dtype), "float64")
    i = ops.range(call.graph, 0, count, 1)
    rising = call.value(start, "float64") + step * call.value(i, "float64")
    falling = call.value(end, "float64") - step * call.value(count - 1 - i, "float64")
    return where(i < ops.size_max(count // 2, 1), rising, falling)


@rule("sym_size.int")
def size(call: Call, x: Value, axis: int) -> Size:
    return x.shape[axis]


@rule("item", "_local_scalar_dense")
def item(call: Call, x: Value) -> Size | Value:
    """A real number stays a tensor."""
    return ops.cast(ops.reshape(x, []), "float64") if is_float(x) else ops.read_size(x)


@rule("_assert_scalar")
def assert_scalar(call: Call, holds: Size, message: str) -> None:
    call.sizes.check(holds, message)


@rule("_assert_async")
def assert_tensor(call: Call, holds: Value, message: str = "an assertion has failed") -> None:
    call.sizes.check(ops.read_size(ops.cast(holds, "bool")), message)


@rule("_assert_tensor_metadata", "sym_constrain_range_for_size", "sym_constrain_range")
def note(call: Call, *_: Any, **__: Any) -> None:
    """These tell the tracer what types already say, or what `_assert_scalar` checks."""
