"""Trivet compiles a trained neural network to native code, and runs it."""

from trivet import _core
from trivet._compile import compile
from trivet._core import get_num_threads, set_num_threads
from trivet._errors import DeviceError, Error, InputError, InternalError, ModelError
from trivet._model import BenchmarkResult, Model, TensorInfo, load

__version__ = _core.version()

__all__ = [
    "BenchmarkResult",
    "DeviceError",
    "Error",
    "InputError",
    "InternalError",
    "Model",
    "ModelError",
    "TensorInfo",
    "compile",
    "get_num_threads",
    "load",
    "set_num_threads",
]
