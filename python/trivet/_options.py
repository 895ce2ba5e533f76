"""The options of a compile. Sessions, `verify` and `torch.compile` take theirs from here too."""

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, ParamSpec, Protocol, TypeVar

from numpy.typing import DTypeLike

StrPath = str | os.PathLike[str]
Arrays = Mapping[str, Any] | StrPath
Executor = Literal["auto", "graph", "vm"]
Precision = Literal["fp32", "fp16", "bf16", "int8", "int4"]

_Keywords = ParamSpec("_Keywords")
_Options = TypeVar("_Options")
_Result = TypeVar("_Result", covariant=True)
_Source = TypeVar("_Source", contravariant=True)


def _option(default: object, doc: str) -> Any:
    return dataclasses.field(default=default, metadata={"doc": doc})


@dataclass(frozen=True, kw_only=True)
class SourceOptions:
    """How a source is read."""

    example_inputs: Any = _option(
        None, "What to trace a PyTorch module with: a tensor, a tuple, or a dict of keywords."
    )
    shapes: Mapping[str, Sequence[int | str]] | None = _option(
        None, 'Fixes or frees the dimensions of inputs, as in `{"ids": ("batch", 128)}`.'
    )
    dims: Mapping[str, int] | None = _option(
        None, 'Fixes symbolic dimensions by name, as in `{"batch": 1}`.'
    )
    dtypes: Mapping[str, DTypeLike] | None = _option(
        None, "The element types of inputs, where the source stores none. They default to float32."
    )
    params: Arrays | None = _option(
        None, "A dict, an `.npz` or MXNet's `.params`, which replaces weights or binds inputs."
    )
    keep_inputs: Sequence[str] | None = _option(
        None, "The names of weights that stay inputs, and are fed in each run."
    )
    state: Mapping[str, str] | None = _option(
        None,
        "Inputs that a stream feeds from outputs of the run before, as in "
        '`{"past.*": "present.*"}`. Each starts as its value in `params`, or as zeros or empty.',
    )
    model_options: Mapping[str, str | int] | None = _option(
        None,
        'Choices that a zoo network, a checkpoint or a GGUF file leaves open: `{"head": "none"}`.',
    )


@dataclass(frozen=True, kw_only=True)
class CodeOptions:
    """What code is generated, and what executes it."""

    target: str | Sequence[str] = _option(
        "cpu",
        '"cpu" is this machine, and "cuda" its GPU. Others are "cpu:sse", "cpu:avx2", '
        '"cpu:avxvnni", "cpu:avx512", "cpu:avx512vnni", "cpu:zen4", "cpu:neon", "cpu:dotprod", '
        '"cpu:" with LLVM\'s name for a CPU, or one like "cuda:sm_90". A list gives one artifact '
        "for them all.",
    )
    opt_level: int = _option(3, "From 0 to 3. Level 2 leaves out the rewrites that round more.")
    precision: Precision | None = _option(
        None,
        'Stores large weights as "fp32", "fp16" or "bf16", or quantises a model to "int8" or '
        '"int4". By default the weights keep their type.',
    )
    fast_math: bool = _option(
        False, "Allows errors up to 1e-4 in exp, erf and tanh, and lets a CPU flush denormals."
    )
    executor: Executor = _option(
        "auto",
        '"graph" plans once for each set of shapes, and "vm" interprets the program in each run. '
        '"auto" takes the VM only for a model that needs it.',
    )


@dataclass(frozen=True, kw_only=True)
class CompileOptions(CodeOptions, SourceOptions):
    """All that `trivet.compile` takes."""

    calibration: Iterable[Any] | Arrays | None = _option(
        None,
        'For "int8", real inputs that fix the ranges of convolutions: an iterable of dicts, or an '
        "`.npz` with the samples along the first axis of each array.",
    )
    device: str | None = _option(
        None, 'The GPU that runs a model for CUDA, such as "cuda:1". By default it is the first.'
    )
    seed: int | None = _option(None, "Makes the runs of a model with random operators repeatable.")
    cache: bool = _option(True, "Reuses the artifact of an equal graph, weights and options.")
    cache_dir: StrPath | None = _option(
        None, "A folder that keeps artifacts for other processes, in place of `TRIVET_CACHE_DIR`."
    )


def option_names(options: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(options)]


def parse(options: Any, keywords: Mapping[str, Any]) -> Any:
    """The dataclass's own error would name it, and users do not know of it."""
    if unknown := sorted(keywords.keys() - option_names(options)):
        raise TypeError(f"got an unexpected keyword argument {unknown[0]!r}")
    return options(**keywords)


def _describe(options: Any) -> str:
    """A line for each option, in the form of a docstring's `Args`."""
    fields = dataclasses.fields(options)
    return "\n".join(f"    {field.name}: {field.metadata['doc']}" for field in fields)


class _Function(Protocol[_Source, _Keywords, _Result]):
    def __call__(
        self, source: _Source, *args: _Keywords.args, **kwargs: _Keywords.kwargs
    ) -> _Result: ...


def with_keywords(
    options: Callable[_Keywords, _Options],
) -> Callable[[Callable[[_Source, _Options], _Result]], _Function[_Source, _Keywords, _Result]]:
    """Turns `f(source, options)` into `f(source, *, each option)`, also for `help` and mypy.

    The docstring of `f` must end with its `Args`.
    """

    def decorate(function: Callable[[_Source, _Options], _Result]) -> Any:
        own = inspect.signature(function)
        keywords = inspect.signature(options).parameters.values()
        signature = own.replace(parameters=[own.parameters["source"], *keywords])

        @functools.wraps(function)
        def call(source: Any, **given: Any) -> _Result:
            return function(source, parse(options, given))

        call.__signature__ = signature  # type: ignore[attr-defined]
        call.__doc__ = f"{inspect.getdoc(function)}\n{_describe(options)}"
        return call

    return decorate
