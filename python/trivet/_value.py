"""`trivet.Value`: a tensor inside a graph, with NumPy's operators."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar, Union

import numpy as np
from numpy.typing import DTypeLike

from trivet import _core
from trivet._arrays import dtype_name, numpy_dtype
from trivet._errors import InputError, ModelError

_ops = _core.ops
Size = int | _core.Size
Axes = int | Sequence[int] | None
Operand = Union["Value", bool, int, float, _core.Size, np.ndarray[Any, Any], np.generic]
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_ENDLESS = 1 << 40  # No size is larger.


@contextmanager
def named(graph: _core.Graph, name: str | None, op: str) -> Iterator[None]:
    """What is added meanwhile goes by this name in errors and profiles, unless it has one."""
    state = vars(graph)
    if state.get("is_named"):
        yield
        return
    state["count"] = state.get("count", 0) + 1
    name = f"{op}_{state['count']}" if name is None else name
    state["is_named"] = True
    graph.set_source(name, op)
    try:
        yield
    except ModelError as error:
        raise ModelError(f'node "{name}" ({op}): {error}') from None
    except TypeError as error:
        if "incompatible function arguments" not in str(error):  # As the binding words it.
            raise
        raise InputError(f"{op} was given an argument of a wrong kind") from error
    finally:
        state["is_named"] = False
        graph.set_source("", "")


def operator(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Names the nodes that `function` adds after it."""

    @functools.wraps(function)
    def add(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        arguments = [*args, *kwargs.values()]
        graph = _first_value(arguments)._held.graph
        with named(graph, None, function.__name__.strip("_")):
            graph.check_divisors(list(_sizes_in(arguments)))
            return function(*args, **kwargs)

    return add


def _sizes_in(argument: Any) -> Iterator[_core.Size]:
    if isinstance(argument, slice):
        argument = argument.start, argument.stop, argument.step
    if isinstance(argument, _core.Size):
        yield argument
    for item in argument if isinstance(argument, list | tuple) else ():
        yield from _sizes_in(item)


def _first_value(arguments: Sequence[Any]) -> "Value":
    for argument in arguments:
        for item in argument if isinstance(argument, list | tuple) else [argument]:
            if isinstance(item, Value):
                return item
    raise InputError("no operand is a value of a graph: make one with input, param or constant")


def like(model: "Value", operand: Operand) -> "Value":
    """`operand` in the graph of `model`. A number, a size or an array takes that one's type."""
    if isinstance(operand, Value):
        return operand
    graph, dtype = model._held.graph, model._held.dtype
    if isinstance(operand, _core.Size):
        graph.check_divisors([operand])
        return _ops.cast(_ops.sizes(graph, [operand], []), dtype)
    array = np.array(operand)
    if array.dtype.kind in "OSUc":
        raise InputError(f"an operand should be a value, a number or an array, not {operand!r}")
    if "float" not in dtype and not np.array_equal(array, array.astype(dtype)):
        raise InputError(f"{operand!r} does not fit the type {dtype}: use astype first")
    with np.errstate(over="ignore"):
        stored = array.astype(np.float32 if dtype == "bfloat16" else dtype)
    if (np.isinf(stored) & (stored != array)).any():
        raise InputError(f"{operand!r} does not fit the type {dtype}, and would be infinite")
    return _ops.cast(graph.constant(stored), dtype)


def alike(*operands: Operand) -> list["Value"]:
    model = _first_value(operands)
    return [like(model, operand) for operand in operands]


def _floor_divide(a: "Value", b: "Value") -> "Value":
    if "float" in a._held.dtype:
        return _ops.apply("floor", [_ops.apply("div", [a, b])])
    is_floor = _ops.apply("equal", [_ops.apply("rem", [a, b]), _ops.floor_mod(a, b)])
    return _ops.apply("div", [a, b]) - (~is_floor).astype(a._held.dtype)


def _divide(a: "Value", b: "Value") -> "Value":
    if "float" not in a._held.dtype:
        raise InputError(f"/ is for floats, not {a._held.dtype}: use // or astype")
    return _ops.apply("div", [a, b])


def _binary(
    name: str, build: Callable[["Value", "Value"], "Value"] | None = None, swap: bool = False
) -> Callable[["Value", Operand], "Value"]:
    """A method that calls `build`, or else applies the operation `name`."""

    def method(self: "Value", other: Operand) -> "Value":
        with named(self._held.graph, None, name):
            operands = alike(other, self) if swap else alike(self, other)
            return build(*operands) if build else _ops.apply(name, operands)

    return method


class Value:
    """A tensor inside a `Graph`. Its operators add to that graph, and broadcast as NumPy's do.

    Two values must have one element type. A number or an array takes the type of the value that it
    meets. `==` compares the handles: `trivet.ops.equal` compares elements.
    """

    __slots__ = ("_held",)
    __array_ufunc__ = None  # So that `array + value` comes here.

    def __init__(self, held: _core.HeldValue) -> None:
        self._held = held

    @property
    def shape(self) -> tuple[Size, ...]:
        """Integers, and for sizes that are known only when the model runs, `trivet.Size`s."""
        return tuple(self._held.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return numpy_dtype(self._held.dtype)

    @property
    def ndim(self) -> int:
        return len(self._held.shape)

    @property
    def T(self) -> "Value":  # noqa: N802
        return self.transpose()

    __add__, __radd__ = _binary("add"), _binary("add", swap=True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", swap=True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", swap=True)
    __truediv__, __rtruediv__ = _binary("div", _divide), _binary("div", _divide, swap=True)
    __floordiv__ = _binary("floordiv", _floor_divide)
    __rfloordiv__ = _binary("floordiv", _floor_divide, swap=True)
    __mod__, __rmod__ = _binary("mod", _ops.floor_mod), _binary("mod", _ops.floor_mod, swap=True)
    __pow__, __rpow__ = _binary("pow", _ops.pow), _binary("pow", _ops.pow, swap=True)
    __matmul__ = _binary("matmul", _ops.matmul)
    __rmatmul__ = _binary("matmul", _ops.matmul, swap=True)
    __and__ = __rand__ = _binary("and")
    __or__ = __ror__ = _binary("or")
    __xor__ = __rxor__ = _binary("xor")
    __lt__, __gt__ = _binary("less"), _binary("less", swap=True)
    __le__, __ge__ = _binary("less_equal"), _binary("less_equal", swap=True)

    @operator
    def __neg__(self) -> "Value":
        return _ops.apply("neg", [self])

    @operator
    def __abs__(self) -> "Value":
        return _ops.apply("abs", [self])

    @operator
    def __invert__(self) -> "Value":
        return _ops.apply("not", [self])

    @operator
    def __getitem__(self, index: Any) -> "Value":
        """Takes integers, slices, None and `...`. For indices that are data, see `ops.take`."""
        x, axis = self, 0
        for item in _spelled_out(index if isinstance(index, tuple) else (index,), self.ndim):
            if item is None:
                x = _ops.unsqueeze(x, [axis])
            elif isinstance(item, slice):
                x = _sliced(x, axis, item)
            else:
                x = _picked(x, axis, item)
                continue
            axis += 1
        return x

    @operator
    def astype(self, dtype: DTypeLike) -> "Value":
        return _ops.cast(self, dtype_name(dtype))

    @operator
    def reshape(self, *shape: Any) -> "Value":
        """One size may be -1, for what is left."""
        return _ops.reshape(self, _unpacked(shape))

    @operator
    def transpose(self, *axes: Any) -> "Value":
        return _ops.transpose(self, _unpacked(axes) or list(reversed(range(self.ndim))))

    @operator
    def sum(self, axis: Axes = None, keepdims: bool = False) -> "Value":
        wide = {"b": "int64", "i": "int64", "u": "uint64"}.get(self._held.dtype[0])
        x = self.astype(wide) if wide and self._held.dtype != "bfloat16" else self
        return x._reduced(functools.partial(_ops.reduce, "add"), axis, keepdims)

    @operator
    def min(self, axis: Axes = None, keepdims: bool = False) -> "Value":
        return self._reduced(functools.partial(_ops.reduce, "min"), axis, keepdims)

    @operator
    def max(self, axis: Axes = None, keepdims: bool = False) -> "Value":
        return self._reduced(functools.partial(_ops.reduce, "max"), axis, keepdims)

    @operator
    def mean(self, axis: Axes = None, keepdims: bool = False) -> "Value":
        return self._reduced(_ops.mean, axis, keepdims)

    @operator
    def argmax(self, axis: int | None = None) -> "Value":
        if axis is None:
            return self.reshape(-1).argmax(0)
        return _ops.squeeze(_ops.arg_extreme("max", self, axis), [axis])

    def _reduced(
        self, reduce: Callable[["Value", list[int]], "Value"], axis: Axes, keepdims: bool
    ) -> "Value":
        axes = list(range(self.ndim)) if axis is None else _unpacked((axis,))
        result = reduce(self, axes)
        return result if keepdims or not axes else _ops.squeeze(result, axes)

    def __bool__(self) -> bool:
        raise InputError("a value is not known until the model runs: choose with trivet.ops.where")

    def __iter__(self) -> Iterator["Value"]:
        if not self.ndim or not isinstance(count := self.shape[0], int):
            raise InputError(f"{self!r} has no fixed number of rows")
        return (self[row] for row in range(count))

    def __repr__(self) -> str:
        return f"<trivet.Value {self._held.dtype}[{','.join(map(str, self.shape))}]>"


def _unpacked(arguments: tuple[Any, ...]) -> list[Any]:
    """`f(2, 3)` and `f((2, 3))` mean the same."""
    is_packed = len(arguments) == 1 and isinstance(arguments[0], Sequence)
    return list(arguments[0] if is_packed else arguments)


def _spelled_out(index: tuple[Any, ...], rank: int) -> list[Any]:
    """`index` with whole slices in place of `...`."""
    taken = [item for item in index if item is not None and item is not ...]
    for item in taken:
        if isinstance(item, bool) or not isinstance(item, int | np.integer | _core.Size | slice):
            raise InputError(f"an index cannot be {item!r}: trivet.ops.take picks by data")
    if len(taken) > rank or index.count(...) > 1:
        raise InputError(f"{index} does not index a value of rank {rank}")
    rest = [slice(None)] * (rank - len(taken))
    return [part for item in index for part in (rest if item is ... else [item])]


def _picked(x: Value, axis: int, index: Size) -> Value:
    size = x.shape[axis]
    for margin in (size - 1 - index, size + index):
        x._held.graph.check(margin, "index {} is out of range for an axis of {}", [index, size])
    start = index + size if _ops.proves_le(index, -1) else index
    return _ops.squeeze(_ops.narrow(x, axis, start, 1), [axis])


def _sliced(x: Value, axis: int, bounds: slice) -> Value:
    step = 1 if bounds.step is None else bounds.step
    first, last = (-1, -_ENDLESS - 1) if _ops.proves_le(step, -1) else (0, _ENDLESS)
    start = first if bounds.start is None else bounds.start
    return _ops.slice_clamped(x, axis, start, last if bounds.stop is None else bounds.stop, step)
