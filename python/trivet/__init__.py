"""Trivet compiles a trained neural network to native code, and runs it."""

import importlib as _importlib

from trivet import _core, zoo
from trivet._compile import compile
from trivet._core import get_num_threads, set_num_threads
from trivet._errors import DeviceError, Error, InputError, InternalError, ModelError
from trivet._model import BenchmarkResult, Model, TensorInfo, load
from trivet._profile import MachineLimits, Profile, ProfileRow
from trivet._session import InferenceSession
from trivet._verify import Verification, verify

__version__ = _core.version()

__all__ = [
    "BenchmarkResult",
    "DeviceError",
    "Error",
    "InferenceSession",
    "InputError",
    "InternalError",
    "MachineLimits",
    "Model",
    "ModelError",
    "Profile",
    "ProfileRow",
    "TensorInfo",
    "Verification",
    "compile",
    "get_num_threads",
    "load",
    "set_num_threads",
    "verify",
    "zoo",
]


def __getattr__(name: str) -> object:
    if name == "onnx_backend":  # It imports onnx, so it waits until it is asked for.
        return _importlib.import_module("trivet.onnx_backend")
    raise AttributeError(f"module 'trivet' has no attribute '{name}'")
