"""Tensors as the Open Inference Protocol writes them: in JSON, or as bytes that follow it."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trivet._errors import InputError, ModelError
from trivet._model import TensorInfo

_DATATYPES = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    **{f"float{bits}": f"FP{bits}" for bits in (16, 32, 64)},
    **{
        f"{kind}{bits}": f"{kind.upper()}{bits}"
        for kind in ("int", "uint")
        for bits in (8, 16, 32, 64)
    },
}
# JSON has no such numbers, so they go as strings both ways, as in Protocol Buffers' JSON.
_NOT_FINITE = {"NaN", "Infinity", "-Infinity"}


def datatype(dtype: np.dtype[Any]) -> str:
    if dtype.name not in _DATATYPES:
        raise ModelError(f"the Open Inference Protocol has no type for {dtype.name}")
    return _DATATYPES[dtype.name]


def describe(tensor: TensorInfo) -> dict[str, Any]:
    shape = [size if isinstance(size, int) else -1 for size in tensor.shape]
    return {"name": tensor.name, "datatype": datatype(tensor.dtype), "shape": shape}


def from_bytes(tensor: TensorInfo, shape: list[int], data: memoryview) -> NDArray[Any]:
    if len(data) != (size := math.prod(shape) * tensor.dtype.itemsize):
        raise InputError(f'"{tensor.name}" has {len(data)} bytes, and its shape needs {size}')
    is_bool = tensor.dtype == bool  # Kernels take a true byte to be 1.
    flat = np.frombuffer(data, np.uint8) != 0 if is_bool else np.frombuffer(data, tensor.dtype)
    return _shaped(tensor, flat, shape)


def from_lists(tensor: TensorInfo, shape: list[int], data: list[Any]) -> NDArray[Any]:
    """The lists are flat, or nested as the shape is."""
    if data and isinstance(data[0], list):
        data = _flattened(tensor, shape, data)
    if len(data) != (count := math.prod(shape)):
        raise InputError(f'"{tensor.name}" has {len(data)} elements, and its shape needs {count}')
    try:
        return _shaped(tensor, _converted(data, tensor.dtype), shape)
    except (TypeError, OverflowError):
        raise InputError(
            f'"{tensor.name}" has an element that is no {datatype(tensor.dtype)}'
        ) from None


def to_list(array: NDArray[Any]) -> list[Any]:
    plain = array.astype(np.float32) if array.dtype.name == "bfloat16" else array
    return list(plain.ravel().tolist())


def _flattened(tensor: TensorInfo, shape: list[int], data: list[Any]) -> list[Any]:
    level = [data]
    for size in shape:
        if not all(isinstance(row, list) and len(row) == size for row in level):
            raise InputError(f'the lists of "{tensor.name}" are not nested as its shape says')
        level = list(itertools.chain.from_iterable(level))
    return level


def _converted(data: list[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """NumPy by itself would cut 1.5 to an integer, and read "1" and null as floats."""
    kinds = set(map(type, data))
    if dtype.kind in "biu":
        if kinds - {bool if dtype.kind == "b" else int}:
            raise TypeError
        if data and dtype.kind != "b" and not _holds(dtype, min(data), max(data)):
            raise OverflowError
        return np.array(data, dtype)
    if kinds - {int, float} and any(_is_no_number(x) for x in data):
        raise TypeError
    with np.errstate(over="ignore"):
        return np.array(data, np.float64).astype(dtype)


def _holds(dtype: np.dtype[Any], least: int, most: int) -> bool:
    return bool(np.iinfo(dtype).min <= least and most <= np.iinfo(dtype).max)


def _is_no_number(x: Any) -> bool:
    return x not in _NOT_FINITE if isinstance(x, str) else type(x) not in (int, float)


def _shaped(tensor: TensorInfo, flat: NDArray[Any], shape: list[int]) -> NDArray[Any]:
    try:
        return flat.reshape(shape)
    except ValueError:  # With a 0 among its sizes, the others need no data.
        raise InputError(f'the shape of "{tensor.name}" is too large') from None
