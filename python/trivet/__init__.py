"""Trivet compiles a trained neural network to native code, and runs it."""

import importlib as _importlib

from trivet import _core, ops, zoo
from trivet._compile import CacheInfo, cache_info, compile, import_model
from trivet._core import Size, clear_cache, get_num_threads, set_num_threads
from trivet._errors import DeviceError, Error, InputError, InternalError, ModelError
from trivet._graph import Graph
from trivet._model import BenchmarkResult, Model, Stream, TensorInfo, load
from trivet._profile import MachineLimits, Profile, ProfileRow
from trivet._session import InferenceSession
from trivet._text.embedder import Embedder
from trivet._text.generator import Generation, Generator, GeneratorTotals
from trivet._text.reranker import Reranker
from trivet._value import Value
from trivet._verify import Verification, verify

__version__ = _core.version()

__all__ = [
    "BenchmarkResult",
    "CacheInfo",
    "DeviceError",
    "Embedder",
    "Error",
    "Generation",
    "Generator",
    "GeneratorTotals",
    "Graph",
    "InferenceSession",
    "InputError",
    "InternalError",
    "MachineLimits",
    "Model",
    "ModelError",
    "Profile",
    "ProfileRow",
    "Reranker",
    "Size",
    "Stream",
    "TensorInfo",
    "Value",
    "Verification",
    "cache_info",
    "clear_cache",
    "compile",
    "get_num_threads",
    "import_model",
    "load",
    "ops",
    "set_num_threads",
    "verify",
    "zoo",
]


def __getattr__(name: str) -> object:
    if name in ("onnx_backend", "ray", "serve"):  # They import large libraries, so they wait.
        return _importlib.import_module(f"trivet.{name}")
    raise AttributeError(f"module 'trivet' has no attribute '{name}'")
