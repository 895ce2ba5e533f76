"""`tvm.nd`. An array lies on the host, whatever its device: a run on a GPU copies it there."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import numpy.typing as npt

import trivet
from trivet.tvm._advice import advise
from trivet.tvm._devices import Device, cpu

__getattr__ = advise(__name__)


class NDArray:
    """Its elements are replaced as a whole and never written to, so arrays can share them."""

    __slots__ = ("_elements", "device")

    def __init__(self, elements: npt.NDArray[Any], device: Device) -> None:
        self._elements = elements
        self.device = device

    @property
    def shape(self) -> tuple[int, ...]:
        return self._elements.shape

    @property
    def dtype(self) -> str:
        return self._elements.dtype.name

    @property
    def ctx(self) -> Device:
        return self.device

    def numpy(self) -> npt.NDArray[Any]:
        return self._elements.copy()

    asnumpy = numpy

    def copyfrom(self, source: Any) -> "NDArray":
        self._elements = fitted("the array", source, self._elements)
        return self

    def copyto(self, target: "NDArray | Device") -> "NDArray":
        return target.copyfrom(self) if isinstance(target, NDArray) else array(self, target)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> npt.NDArray[Any]:
        return np.array(self._elements, dtype)

    def __repr__(self) -> str:
        return f"<tvm.nd.NDArray shape={self.shape}, {self.device}>\n{self._elements!r}"

    def __str__(self) -> str:
        return str(self._elements)


class Unreadable(NDArray):
    """An output that means nothing. Until it is overwritten, it has only a type and a shape."""

    __slots__ = ("_fault", "_held")

    def __init__(self, output: NDArray, fault: str) -> None:
        self._held, self.device = output, output.device
        self._fault = f"{fault}, so its outputs cannot be read: set it, to zeros if you mean those"

    def __getattr__(self, name: str) -> NoReturn:
        if name == "_elements":
            raise trivet.InputError(self._fault)
        raise AttributeError(name)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._held.shape

    @property
    def dtype(self) -> str:
        return self._held.dtype

    def copyfrom(self, source: Any) -> NDArray:
        self._elements = self._held.copyfrom(source)._elements
        return self


def array(arr: Any, device: Device | None = None, *, ctx: Device | None = None) -> NDArray:
    return NDArray(snapshot(arr), device or ctx or cpu())


def empty(
    shape: Sequence[int],
    dtype: str = "float32",
    device: Device | None = None,
    *,
    ctx: Device | None = None,
) -> NDArray:
    return NDArray(np.zeros(shape, dtype), device or ctx or cpu())


def elements_of(value: Any, dtype: npt.DTypeLike | None = None) -> npt.NDArray[Any]:
    """Takes ours, MXNet's or anything that NumPy does, and copies only to change the type."""
    if isinstance(value, NDArray):
        value = value._elements
    elif hasattr(value, "asnumpy"):
        value = value.asnumpy()
    given = np.asarray(value)
    return given if dtype is None or given.dtype == dtype else _cast(given, np.dtype(dtype))


def _cast(given: npt.NDArray[Any], dtype: np.dtype[Any]) -> npt.NDArray[Any]:
    """As in TVM, a float is rounded, or loses its fraction. One out of range is an error here."""
    if given.dtype.kind in "cSU":
        raise trivet.InputError(f"an array of {given.dtype} cannot be cast to {dtype}")
    with np.errstate(over="ignore", invalid="ignore"):
        cast = given.astype(dtype)
    whole = np.trunc(given) if given.dtype.kind == "f" else given
    is_lost = cast != whole if dtype.kind in "iu" else np.isinf(cast) & (cast != given)
    if is_lost.any():
        raise trivet.InputError(f"{given[is_lost][0]} does not fit in {dtype}")
    return cast


def snapshot(value: Any, dtype: npt.DTypeLike | None = None) -> npt.NDArray[Any]:
    """The same, in an array that later changes to `value` do not reach."""
    elements = elements_of(value, dtype)
    return elements if isinstance(value, NDArray) else np.array(elements, order="C")


def fitted(what: str, value: Any, like: npt.NDArray[Any]) -> npt.NDArray[Any]:
    """A snapshot that has the type of `like`, and must have its shape."""
    elements = snapshot(value, like.dtype)
    if elements.shape != like.shape:
        raise trivet.InputError(f"{what} has the shape {like.shape}, not {elements.shape}")
    return elements
