"""Runs an ONNX model on any feed that ONNX Runtime would take, compiling as often as that needs.

Most models are compiled once. One that has an input which decides a rank or an axis is compiled
for each value of that input, and likewise for a size that must be fixed or a rank that is not
declared. The importer says which those are, when it refuses the model without them.
"""

import functools
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trivet import _core
from trivet._arrays import to_dense
from trivet._compile import compile
from trivet._errors import InputError, ModelError
from trivet._model import Model, checked_seed
from trivet._options import CodeOptions
from trivet._sources import Source, path_or_content

MAX_CACHED_MODELS = 16

Shape = tuple[int | str, ...]


class Declared(NamedTuple):
    """An input or an output, as the file has it."""

    name: str
    element_type: int  # ONNX's number for it, or 0.
    shape: Sequence[int | str] | None  # An empty name is a size that has none.


class _Form(NamedTuple):
    """All that one compiled model assumes about its feeds."""

    shapes: tuple[tuple[str, Shape], ...]
    values: tuple[tuple[str, np.dtype[Any], tuple[int, ...], bytes], ...]
    fed_weights: tuple[str, ...]


class Specialiser:
    """Threads may run it at once."""

    def __init__(
        self, source: Source, code: CodeOptions, device: str | None, seed: int | None
    ) -> None:
        options = {**vars(code), "device": device}
        self._source = _StableSource(path_or_content(source))
        *values, self.metadata, data_files = _core.describe_onnx(self._source.get())
        self._source.watch(data_files)
        self.inputs, self.weights, self.outputs = ([Declared(*v) for v in vs] for vs in values)
        self._bound_inputs: set[str] = set()
        self._fixed_sizes: set[str] = set()
        self._jobs = functools.lru_cache(MAX_CACHED_MODELS)(
            functools.partial(_compile_job, self._source, options, _seeds(seed))
        )
        self.general_model = self._compile_early()
        if self.general_model is None:
            self._source.keep_a_copy()

    def run(self, feed: Mapping[str, Any]) -> dict[str, Any]:
        lengths = self._shapes_of(feed)
        model, form = self._model_for(feed, lengths)
        bound = {name for name, *_ in form.values}
        rest = {name: value for name, value in feed.items() if name not in bound}
        try:
            return model.run(rest)
        except InputError as error:
            return self._for_exact_sizes(model, form, lengths, error).run(rest)

    def _compile_early(self) -> Model | None:
        """The model for all feeds, if there is one. Any fault in the file shows here."""
        shapes = tuple((i.name, _named_sizes(i)) for i in self.inputs if i.shape is not None)
        try:
            return self._jobs(_Form(shapes, (), ()))()
        except ModelError as error:
            if not self._learn_from(error):
                raise
        except InputError:
            if len(shapes) == len(self.inputs):
                raise
        return None

    def _shapes_of(self, feed: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
        shapes = {}
        for name, _, declared in self.inputs:
            if name not in feed:
                raise InputError(f'input "{name}" is missing')
            value = feed[name]
            shape = tuple((value if hasattr(value, "shape") else to_dense(name, value)).shape)
            if declared is not None and len(declared) != len(shape):
                raise InputError(
                    f'input "{name}": the rank must be {len(declared)}, not {len(shape)}'
                )
            shapes[name] = shape
        return shapes

    def _model_for(
        self, feed: Mapping[str, Any], lengths: Mapping[str, tuple[int, ...]]
    ) -> tuple[Model, _Form]:
        form = self._form(feed, lengths)
        while True:
            try:
                return self._jobs(form)(), form
            except ModelError as error:
                self._learn_from(error)
                refused, form = form, self._form(feed, lengths)
                if form == refused:
                    raise

    def _learn_from(self, error: ModelError) -> bool:
        self._bound_inputs.update(error._unbound_inputs)
        self._fixed_sizes.update(error._unbound_sizes)
        return bool(error._unbound_inputs or error._unbound_sizes)

    def _form(self, feed: Mapping[str, Any], lengths: Mapping[str, tuple[int, ...]]) -> _Form:
        sizes: dict[str, int] = {}

        def resolve(size: int | str, length: int) -> int | str:
            if isinstance(size, int):
                return size
            # ONNX Runtime lets sizes of one name differ, and exporters rely on that.
            while sizes.setdefault(size, length) != length:
                size += "_"
            return length if size in self._fixed_sizes else size

        bound = self._bound_inputs.copy()  # Another thread may add to it.
        shapes = tuple(
            (i.name, tuple(map(resolve, _named_sizes(i, len(lengths[i.name])), lengths[i.name])))
            for i in self.inputs
            if i.name not in bound
        )
        arrays = {name: to_dense(name, feed[name]) for name in sorted(bound) if name in feed}
        return _Form(
            shapes,
            tuple((name, a.dtype, a.shape, a.tobytes()) for name, a in arrays.items()),
            tuple(w.name for w in self.weights if w.name in feed and w.name not in bound),
        )

    def _for_exact_sizes(
        self, model: Model, form: _Form, lengths: Mapping[str, tuple[int, ...]], error: InputError
    ) -> Model:
        """A model for sizes that `model` cannot take, such as a 1 that a `Squeeze` removes."""
        dims = {
            size: length
            for name, shape in form.shapes
            for size, length in zip(shape, lengths[name], strict=True)
            if isinstance(size, str)
        }
        if not dims or _accepts(model, dims):
            raise error
        shapes = tuple(
            (name, tuple(dims[size] if isinstance(size, str) else size for size in shape))
            for name, shape in form.shapes
        )
        try:
            return self._jobs(form._replace(shapes=shapes))()
        except ModelError:
            raise error from None


def _accepts(model: Model, dims: Mapping[str, int]) -> bool:
    try:
        model._cost(dims)
    except InputError:
        return False
    return True


def _named_sizes(value: Declared, rank: int = 0) -> Shape:
    """The declared shape, with a name for each size that lacks one. `rank` stands in for none."""
    shape = [""] * rank if value.shape is None else value.shape
    return tuple(f"{value.name}_dim{i}" if size == "" else size for i, size in enumerate(shape))


class _StableSource:
    """A model's bytes or file. By the time of a later compile, the file may be gone or changed."""

    def __init__(self, source: str | bytes) -> None:
        self._path = Path(source).absolute() if isinstance(source, str) else None
        self._content = None if isinstance(source, str) else source
        self._stamps = {self._path: _stamp(self._path)} if self._path else {}

    def watch(self, data_files: Iterable[str]) -> None:
        if self._path:
            paths = (self._path.parent / name for name in data_files)
            self._stamps |= {path: _stamp(path) for path in paths}

    def keep_a_copy(self) -> None:
        if self._path and len(self._stamps) == 1:  # A copy would not find its external data.
            self._content = self._path.read_bytes()

    def get(self) -> str | bytes:
        changed = [path for path, stamp in self._stamps.items() if _stamp(path) != stamp]
        if self._path and not changed:
            return str(self._path)
        if self._content is None:
            raise ModelError(f'these inputs need a new compile, but "{changed[0]}" has changed')
        return self._content


def _stamp(path: Path) -> tuple[int, ...] | None:
    if not path.exists():
        return None
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _seeds(first: int | None) -> Iterator[int | None]:
    """One for each compiled model, since each starts a sequence of runs."""
    if first is None:
        return itertools.repeat(None)
    golden_ratio = 0x9E3779B97F4A7C15
    return map(lambda n: n % 2**64, itertools.count(checked_seed(first), golden_ratio))  # noqa: C417


def _compile_job(
    source: _StableSource, options: Mapping[str, Any], seeds: Iterator[int | None], form: _Form
) -> Callable[[], Model]:
    """Compiles at its first call. Only the threads that need the same model wait for it."""
    lock = threading.Lock()

    @functools.cache
    def model() -> Model:
        params = {
            name: np.frombuffer(data, dtype).reshape(shape)
            for name, dtype, shape, data in form.values
        }
        shapes = dict(form.shapes)
        compiled = compile(
            source.get(), shapes=shapes, params=params, keep_inputs=form.fed_weights, **options
        )
        return compiled if (seed := next(seeds)) is None else compiled.with_seed(seed)

    def job() -> Model:
        with lock:
            return model()

    return job
