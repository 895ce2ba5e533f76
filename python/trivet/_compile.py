"""`trivet.compile` and `trivet.import_model`, and the compile cache."""

from typing import NamedTuple

from trivet import _core
from trivet._graph import Graph
from trivet._model import Model
from trivet._options import CompileOptions, SourceOptions, with_keywords
from trivet._sources import ImportedGraph, Source, resolve


@with_keywords(CompileOptions)
def compile(source: Source, options: CompileOptions) -> Model:
    """Compiles a model to native code. Dimensions that the source names stay symbolic.

    Args:
        source: A model's file, that file's bytes, an `onnx.ModelProto`, a Hugging Face folder,
            "hf:NAME", "zoo:NAME", a `trivet.Graph`, or PyTorch's module, trace or exported program.
    """
    resolved, keywords = resolve(source, options)
    return Model(_core.compile(resolved, keywords), options.executor, options.device, options.seed)


@with_keywords(SourceOptions)
def import_model(source: Source, options: SourceOptions) -> Graph:
    """Reads a model as `compile` does, and returns its graph, to look at, add to or compile.

    Args:
        source: Anything that `compile` takes.
    """
    return ImportedGraph(*resolve(source, CompileOptions(**vars(options))))


class CacheInfo(NamedTuple):
    """How often the compile cache had an artifact, and what it holds in memory."""

    hits: int
    misses: int
    entries: int
    bytes: int
    max_bytes: int


def cache_info() -> CacheInfo:
    """Reports on the compile cache of this process."""
    return CacheInfo(*_core.cache_info())
