"""`trivet.compile`: turns Python's kinds of sources and options into the compiler's."""

import inspect
import os
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import DTypeLike

from trivet import _core
from trivet._errors import InputError
from trivet._model import Executor, Model, StrPath


class ModelProto(Protocol):
    """`onnx.ModelProto`, known by its shape so that `onnx` need not be imported."""

    @property
    def opset_import(self) -> Any: ...

    def SerializeToString(self) -> bytes: ...  # noqa: N802


@dataclass(frozen=True)
class ZooNetwork:
    """What `trivet.zoo.get` returns."""

    name: str
    options: Mapping[str, str | int]


Source = StrPath | bytes | bytearray | memoryview | ModelProto | ZooNetwork
Arrays = Mapping[str, Any] | StrPath
Precision = Literal["fp32", "fp16", "bf16"]


def compile(
    source: Source,
    *,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
    dims: Mapping[str, int] | None = None,
    dtypes: Mapping[str, DTypeLike] | None = None,
    params: Arrays | None = None,
    keep_inputs: Sequence[str] | None = None,
    model_options: Mapping[str, str | int] | None = None,
    target: str = "cpu",
    opt_level: int = 3,
    precision: Precision | None = None,
    fast_math: bool = False,
    executor: Executor = "auto",
    device: str | None = None,
) -> Model:
    """Compiles a model to native code. Sizes that the source names stay symbolic.

    Args:
        source: a model's file, that file's bytes, an `onnx.ModelProto`, a Hugging Face folder,
            "zoo:NAME", or what `trivet.zoo.get` returns.
        shapes: fixes or frees the sizes of inputs, as in `{"ids": ("batch", 128)}`.
        dims: fixes named sizes, as in `{"batch": 1}`.
        dtypes: the element types of inputs, for sources that store none.
        params: a dict or an `.npz` file that replaces weights, or binds inputs to values.
        keep_inputs: the names of weights that stay inputs, to be fed at run time.
        model_options: for a zoo network or a folder, as in `{"head": "none", "layout": "TN"}`.
        target: "cpu" (this machine), "cpu:sse", "cpu:avx2", "cpu:avx512", "cpu:neon" or
            "cpu:<LLVM's name for a CPU>"; "cuda" (the card that `device` names), or such as
            "cuda:sm_90".
        opt_level: 0 to 3.
        precision: how large weights are stored; by default, as the model has them. Sums are
            float32, and inputs and outputs keep their types.
        fast_math: allows errors up to 1e-4 in exp, erf, tanh and what is made of them.
        executor: "graph" plans once per input shape, and "vm" interprets on every run.
        device: the card that runs a model for CUDA, such as "cuda:1"; by default the first.
    """
    options = compile_options(
        source,
        shapes=shapes,
        dims=dims,
        dtypes=dtypes,
        params=params,
        keep_inputs=keep_inputs,
        model_options=model_options,
        target=target,
        opt_level=opt_level,
        precision=precision,
        fast_math=fast_math,
        executor=executor,
        device=device,
    )
    return Model(_core.compile(path_or_content(source), options), executor)


def compile_options(source: Source, /, **keywords: Any) -> dict[str, Any]:
    """Some of the keywords of `compile`, as the binding takes them: all there, and plain."""
    arguments = inspect.signature(compile).bind_partial(**keywords)
    arguments.apply_defaults()
    options = arguments.kwargs
    if isinstance(options["dtypes"], Mapping):
        options["dtypes"] = {name: _dtype_name(dtype) for name, dtype in options["dtypes"].items()}
    options["model_options"] = _model_options(source, options["model_options"])
    params = read_if_path("params", options["params"])
    return {**options, "params": {} if params is None else params}


def _model_options(source: Source, given: object) -> object:
    """Those of `source` and then those given, with integers and booleans as text."""
    if not isinstance(given, Mapping | None):
        return given
    options = {**(source.options if isinstance(source, ZooNetwork) else {}), **(given or {})}
    return {key: str(x).lower() if isinstance(x, Integral) else x for key, x in options.items()}


def path_or_content(source: Source) -> str | bytes:
    if isinstance(source, ZooNetwork):
        return f"zoo:{source.name}"
    if isinstance(source, str | os.PathLike):
        return os.fsdecode(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    # Not by isinstance: from Python 3.12 on, that overlooks a protobuf message's fields.
    if hasattr(source, "opset_import"):
        return source.SerializeToString()
    raise InputError(
        'the source should be a path, "zoo:NAME", bytes or an onnx.ModelProto, '
        f"not {type(source).__name__}"
    )


def _dtype_name(dtype: DTypeLike) -> str:
    try:
        return dtype if isinstance(dtype, str) else np.dtype(dtype).name
    except TypeError as error:
        raise InputError(f"dtypes: {error}") from error


def read_if_path(keyword: str, arrays: Arrays | None) -> Mapping[str, Any] | None:
    if not isinstance(arrays, str | os.PathLike):
        return arrays
    try:
        with Path(arrays).open("rb") as file, np.lib.npyio.NpzFile(file) as content:
            return dict(content)
    except (ValueError, zipfile.BadZipFile) as error:
        raise InputError(f'{keyword}: "{arrays}" is not an .npz file of arrays: {error}') from error
