"""The binding's slow path, for inputs whose memory it cannot read as it is."""

import sys
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trivet._errors import InputError


def torch_of(value: object) -> ModuleType | None:
    """PyTorch, if `value` is one of its tensors. Whoever made one has imported it already."""
    torch = sys.modules.get("torch")
    return torch if torch and isinstance(value, torch.Tensor) else None


def to_dense(name: str, value: Any) -> NDArray[Any]:
    """`value` as an aligned, row-major array in the machine's byte order; a copy only if needed."""
    try:
        array = _to_numpy(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f'"{name}" cannot be read as an array: {error}') from error
    # The type's letter stands for the same type in the machine's own byte order.
    dtype = np.dtype(array.dtype.char) if array.dtype.kind in "iuf" else array.dtype
    dense = np.asarray(array, dtype, order="C").view(dtype)
    return dense if dense.ctypes.data % dtype.alignment == 0 else dense.copy()


def _to_numpy(value: Any) -> NDArray[Any]:
    if torch_of(value):
        return np.asarray(value.detach().resolve_neg().numpy())
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        return np.from_dlpack(value)
    return np.asarray(value)
