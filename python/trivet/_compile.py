"""`trivet.compile` and `trivet.import_model`, and the compile cache."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from numpy.typing import DTypeLike

from trivet import _core
from trivet._graph import Graph
from trivet._model import Executor, Model, StrPath
from trivet._sources import Arrays, ImportedGraph, Source, resolve

Precision = Literal["fp32", "fp16", "bf16"]


def compile(
    source: Source,
    *,
    example_inputs: Any = None,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
    dims: Mapping[str, int] | None = None,
    dtypes: Mapping[str, DTypeLike] | None = None,
    params: Arrays | None = None,
    keep_inputs: Sequence[str] | None = None,
    model_options: Mapping[str, str | int] | None = None,
    target: str | Sequence[str] = "cpu",
    opt_level: int = 3,
    precision: Precision | None = None,
    fast_math: bool = False,
    executor: Executor = "auto",
    device: str | None = None,
    seed: int | None = None,
    cache: bool = True,
    cache_dir: StrPath | None = None,
) -> Model:
    """Compiles a model to native code. Sizes that the source names stay symbolic.

    Args:
        source: a model's file, that file's bytes, an `onnx.ModelProto`, a Hugging Face folder,
            "zoo:NAME", a `trivet.Graph`, or PyTorch's module, trace or exported program.
        example_inputs: what to trace a PyTorch module with: a tensor, a tuple, or a dict of
            keyword arguments.
        shapes: fixes or frees the sizes of inputs, as in `{"ids": ("batch", 128)}`.
        dims: fixes named sizes, as in `{"batch": 1}`.
        dtypes: the element types of inputs, for sources that store none.
        params: a dict, an `.npz` or MXNet's `.params`, that replaces weights or binds inputs.
        keep_inputs: the names of weights that stay inputs, to be fed at run time.
        model_options: for a zoo network or a folder, as in `{"head": "none", "layout": "TN"}`.
        target: "cpu" (this machine), "cpu:sse", "cpu:avx2", "cpu:avx512", "cpu:neon" or
            "cpu:<LLVM's name for a CPU>"; "cuda" (the GPU that `device` names), or such as
            "cuda:sm_90". A list gives one artifact, of which `load` picks the best that runs.
        opt_level: 0 to 3.
        precision: how large weights are stored; by default, as the model has them. Sums are
            float32, and inputs and outputs keep their types.
        fast_math: allows errors up to 1e-4 in exp, erf, tanh and what is made of them, and lets
            a CPU take denormal numbers for 0.
        executor: "graph" plans once per input shape, and "vm" interprets on every run.
        device: the GPU that runs a model for CUDA, such as "cuda:1"; by default the first.
        seed: makes the sequence of runs repeatable, where a model has random operators.
        cache: reuses the artifact of an equal graph, weights, options and target.
        cache_dir: a folder that keeps artifacts for other processes; by default $TRIVET_CACHE_DIR.
    """
    keywords = dict(locals())
    compiled = _core.compile(*resolve(keywords.pop("source"), keywords))
    return Model(compiled, executor, device, seed)


def import_model(
    source: Source,
    *,
    example_inputs: Any = None,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
    dims: Mapping[str, int] | None = None,
    dtypes: Mapping[str, DTypeLike] | None = None,
    params: Arrays | None = None,
    keep_inputs: Sequence[str] | None = None,
    model_options: Mapping[str, str | int] | None = None,
) -> Graph:
    """Reads a model as `compile` does, and gives its graph: to look at, add to, or compile."""
    keywords = dict(locals())
    return ImportedGraph(*resolve(keywords.pop("source"), with_defaults(keywords)))


def with_defaults(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """All the keywords of `compile`, given some."""
    arguments = inspect.signature(compile).bind_partial(**keywords)
    arguments.apply_defaults()
    return arguments.kwargs


class CacheInfo(NamedTuple):
    """How often the compile cache had an artifact, and what it holds in memory."""

    hits: int
    misses: int
    entries: int
    bytes: int
    max_bytes: int


def cache_info() -> CacheInfo:
    return CacheInfo(*_core.cache_info())
