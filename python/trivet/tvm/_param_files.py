"""TVM's `.params` format: a list of names, then a list of DLPack tensors, all little-endian."""

import math
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

import trivet
from trivet._arrays import numpy_dtype
from trivet.tvm._devices import cpu
from trivet.tvm.nd import NDArray, elements_of

_FILE_MAGIC = 0xF7E58D4F05049CB7
_TENSOR_MAGIC = 0xDD5E40F096B4A13F
_CPU = 1
# DLPack's code and bits. The last two are both bools of one byte.
_TYPES = {
    **{(0, bits): f"int{bits}" for bits in (8, 16, 32, 64)},
    **{(1, bits): f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{(2, bits): f"float{bits}" for bits in (16, 32, 64)},
    (4, 16): "bfloat16",
    (6, 8): "bool",
    (1, 1): "bool",
}
_CODES = {name: code for code, name in _TYPES.items()}


def save_param_dict(params: Mapping[str, Any]) -> bytearray:
    out = bytearray(struct.pack("<3Q", _FILE_MAGIC, 0, len(params)))
    for name in params:
        out += struct.pack("<Q", len(name.encode())) + name.encode()
    out += struct.pack("<Q", len(params))
    for name, value in params.items():
        array = elements_of(value)
        if array.dtype.name not in _CODES:
            raise trivet.InputError(f'"{name}" has elements of {array.dtype}, which TVM lacks')
        out += struct.pack("<2Q3i", _TENSOR_MAGIC, 0, _CPU, 0, array.ndim)
        out += struct.pack(
            f"<2BH{array.ndim + 1}q", *_CODES[array.dtype.name], 1, *array.shape, array.nbytes
        )
        out += array.astype(numpy_dtype(array.dtype.name), copy=False).tobytes()
    return out


def load_param_dict(param_bytes: bytes | bytearray) -> dict[str, NDArray]:
    if not isinstance(param_bytes, bytes | bytearray | memoryview):
        raise trivet.InputError(
            f"expected a .params file's bytes, not {type(param_bytes).__name__}"
        )
    reader = _Reader(bytes(param_bytes))
    magic, _, count = reader.unpack("3Q", "its header")
    if magic != _FILE_MAGIC:
        raise trivet.ModelError(
            "these are not TVM's params; MXNet's go to trivet.compile or relay.frontend.from_mxnet"
        )
    names = [reader.name() for _ in range(count)]
    if reader.unpack("Q", "its names") != (count,):
        raise trivet.ModelError("the params are damaged: there is not a tensor for each name")
    return {name: NDArray(reader.tensor(f'"{name}"'), cpu()) for name in names}


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._rest = memoryview(content)

    def take(self, size: int, what: str) -> memoryview:
        if size > len(self._rest):
            raise trivet.ModelError(f"the params are cut off: the file ends within {what}")
        taken, self._rest = self._rest[:size], self._rest[size:]
        return taken

    def unpack(self, layout: str, what: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", self.take(struct.calcsize(f"<{layout}"), what))

    def name(self) -> str:
        (length,) = self.unpack("Q", "its names")
        return bytes(self.take(length, "its names")).decode(errors="backslashreplace")

    def tensor(self, what: str) -> np.ndarray[Any, Any]:
        magic, _, _, _, rank, code, bits, lanes = self.unpack("2Q3i2BH", what)
        if (
            magic != _TENSOR_MAGIC
            or not 0 <= rank <= 32
            or lanes != 1
            or (code, bits) not in _TYPES
        ):
            raise trivet.ModelError(f"the params are damaged: {what} is no tensor of a known type")
        dtype = numpy_dtype(_TYPES[code, bits])
        *shape, size = self.unpack(f"{rank + 1}q", what)
        if min(shape, default=0) < 0 or size != math.prod(shape) * dtype.itemsize:
            raise trivet.ModelError(f"the params are damaged: {what} has {size} bytes for {shape}")
        return np.frombuffer(self.take(size, what), dtype).reshape(shape)
