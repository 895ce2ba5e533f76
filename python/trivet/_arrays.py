"""The binding's slow path, for inputs whose memory it cannot read as it is."""

import importlib
import sys
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from trivet._errors import InputError

# DLPack's numbers for an NVIDIA GPU, and for the stream that CUDA calls 0.
_CUDA = 2
_DEFAULT_STREAM = 1
_UNREADABLE = (BufferError, RuntimeError, TypeError, ValueError)


def torch_of(value: object) -> ModuleType | None:
    """PyTorch, if `value` is one of its tensors. Whoever made one has imported it already."""
    torch = sys.modules.get("torch")
    return torch if torch and isinstance(value, torch.Tensor) else None


def is_on_gpu(value: Any) -> bool:
    return hasattr(value, "__dlpack_device__") and bool(value.__dlpack_device__()[0] == _CUDA)


def export_from_gpu(name: str, value: Any, stream: int | None) -> tuple[object, int]:
    """A DLPack capsule, and the CUDA stream in which its elements become ready.

    That is `stream` if it is given; else PyTorch's current one for its tensors, and 0 for others.
    """
    try:
        if torch := torch_of(value):
            value = value.detach().resolve_neg().contiguous()
            # torch.cuda.current_stream and __dlpack__ cost microseconds each, in Python.
            current = torch._C._cuda_getCurrentRawStream(value.get_device())
            if stream in (None, current):
                return torch.utils.dlpack.to_dlpack(value), current
        return value.__dlpack__(stream=stream or _DEFAULT_STREAM), stream or 0
    except _UNREADABLE as error:
        raise InputError(f'"{name}" cannot be read as an array: {error}') from error


def is_bfloat16(value: object) -> bool:
    """Whether `value` holds bfloat16, which is PyTorch's type or ml_dtypes', and not NumPy's."""
    return str(getattr(value, "dtype", "")) in ("bfloat16", "torch.bfloat16")


def to_bfloat16(bits: NDArray[np.uint16], torch: ModuleType | None) -> Any:
    """The bfloat16 array that has these bits, or the tensor if `torch` is given."""
    if torch:
        return torch.from_numpy(bits.view(np.int16)).view(torch.bfloat16)
    return bits.view(numpy_dtype("bfloat16"))


def numpy_dtype(name: str) -> np.dtype[Any]:
    """The element type of that name. Only bfloat16 needs another package."""
    if name == "bfloat16":
        try:
            importlib.import_module("ml_dtypes")  # This teaches NumPy the name.
        except ImportError as error:
            raise ImportError("NumPy has no bfloat16 of its own: pip install ml_dtypes") from error
    return np.dtype(name)


def dtype_name(dtype: DTypeLike, keyword: str = "dtype") -> str:
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    try:
        return dtype if isinstance(dtype, str) else np.dtype(dtype).name
    except TypeError as error:
        raise InputError(f"{keyword}: {error}") from error


def to_dense(name: str, value: Any) -> NDArray[Any]:
    """`value` as an aligned, row-major array in the machine's byte order; a copy only if needed.

    Of bfloat16, it holds the bits.
    """
    try:
        array = _to_numpy(value)
    except _UNREADABLE as error:
        raise InputError(f'"{name}" cannot be read as an array: {error}') from error
    # The type's letter stands for the same type in the machine's own byte order.
    dtype = np.dtype(array.dtype.char) if array.dtype.kind in "iuf" else array.dtype
    dense = np.asarray(array, dtype, order="C").view(dtype)
    return dense if dense.ctypes.data % dtype.alignment == 0 else dense.copy()


def own_copy(name: str, value: Any) -> Any:
    """`value`, in memory that its owner cannot fill again."""
    if torch_of(value):
        return value.detach().clone()
    if is_on_gpu(value):  # It gets its copy on the way to the host.
        return value
    return to_dense(name, value).copy() if not is_bfloat16(value) else np.array(value)


def _to_numpy(value: Any) -> NDArray[Any]:
    if torch := torch_of(value):
        plain = value.detach().resolve_neg()
        return np.asarray((plain.view(torch.int16) if is_bfloat16(value) else plain).numpy())
    if hasattr(value, "asnumpy"):  # MXNet's, or TVM's.
        return np.asarray(value.asnumpy())
    if is_bfloat16(value):
        return np.asarray(value).view(np.int16)
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        return np.from_dlpack(value)
    return np.asarray(value)
