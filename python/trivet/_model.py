"""A compiled model. `run` and calling are inherited from the binding, where they cost least."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trivet import _core
from trivet._arrays import numpy_dtype
from trivet._errors import InputError
from trivet._options import Executor, StrPath
from trivet._profile import Profile


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output. A symbolic dimension goes by its name."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]


@dataclass(frozen=True)
class BenchmarkResult:
    """Times are in seconds per run, and `results` has one for each repeat.

    `peak_memory` is the most bytes that the process has held.

    On a GPU the times are the GPU's own, with the inputs there already, and `peak_device_memory`
    is the most that the model held there.
    """

    mean: float
    median: float
    min: float
    std: float
    peak_memory: int
    results: list[float] = field(repr=False)
    peak_device_memory: int = 0


class Stream(_core.Stream):
    """A model with one state, which each call passes on to the next. `Model.stream` makes one.

    It is called like its model. It serves one thread at a time, and a model may have many.
    A call that fails leaves the state as it was, unless it had begun to overwrite it. Then later
    calls raise an InputError that says so, until `reset`.
    """


class Model(_core.Model):
    """What `compile` and `load` return. It is immutable, and threads may run it at once.

    Call it with its inputs by position or by name, for a tuple of its outputs, or the only one.

    Inputs are NumPy arrays or anything that speaks DLPack. Outputs are new NumPy arrays, or PyTorch
    tensors if any input was one. They stay on the model's GPU if any input lies there.
    """

    def __init__(
        self,
        compiled: _core.Model,
        executor: Executor,
        device: str | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(compiled if seed is None else compiled._with_seed(checked_seed(seed)))
        self._seed = seed
        self._executor = executor
        # A pickle keeps what was asked for, so that another machine may pick its own target.
        self._asked_device = device

    @property
    def inputs(self) -> list[TensorInfo]:
        """The inputs, in the order in which a call takes them."""
        return _describe(self._inputs())

    @property
    def outputs(self) -> list[TensorInfo]:
        """The outputs, in the order in which a call returns them."""
        return _describe(self._outputs())

    @property
    def states(self) -> list[TensorInfo]:
        """What a stream keeps between calls. These are neither inputs nor outputs."""
        return _describe(self._states())

    def stream(self) -> Stream:
        """A fresh state to call the model with. A model that has state runs only in a stream."""
        return Stream(self)

    def entry(self, name: str) -> "Model":
        """Another of the artifact's `entries`, over the same weights."""
        return self._like(self._entry(name), self._seed)

    @property
    def weight_names(self) -> tuple[str, ...]:
        """The names that the source has for the weights that were compiled in."""
        return self._weight_names()

    @property
    def constants(self) -> dict[str, NDArray[Any]]:
        """The stored weights, as the compiler transformed them: read-only, by generated names."""
        return self._constants()

    def with_constants(self, constants: Mapping[str, Any]) -> "Model":
        """A model with the same code, and copies of these in place of some or all of `constants`.

        It compiles nothing. The constants of a model with other code have other names.
        """
        return self._like(self._with_constants(constants), self._seed)

    def without_constants(self) -> "Model":
        """A model to save apart from its weights. It runs once `with_constants` has set them."""
        return self._like(self._without_constants(), self._seed)

    def with_seed(self, seed: int) -> "Model":
        """The same model, at the start of the sequence of runs that `seed` decides.

        Without a seed, random operators draw fresh numbers in every run.
        """
        return self._like(self, checked_seed(seed))

    def sample_inputs(self, dims: Mapping[str, int] | None = None) -> dict[str, NDArray[Any]]:
        """Seeded inputs that the model accepts. Every symbolic dimension needs a value in `dims`.

        Indices stay inside their tables, masks are ones, and a `valid_length` is full.
        """
        return self._sample_inputs(dims)

    def benchmark(
        self,
        inputs: Mapping[str, Any] | None = None,
        *,
        dims: Mapping[str, int] | None = None,
        number: int = 1,
        repeat: int = 10,
        min_repeat_ms: float = 100,
        warmup: int = 3,
    ) -> BenchmarkResult:
        """Times the model in C++, on `inputs` or else on `sample_inputs(dims)`.

        Each repeat makes at least `number` runs, and as many as it takes to fill `min_repeat_ms`.
        """
        timed = self._benchmark(self._feed(inputs, dims), number, repeat, min_repeat_ms, warmup)
        return BenchmarkResult(
            timed.mean,
            timed.median,
            timed.min,
            timed.std,
            timed.peak_memory,
            timed.results,
            timed.peak_device_memory,
        )

    def profile(
        self, inputs: Mapping[str, Any] | None = None, *, dims: Mapping[str, int] | None = None
    ) -> Profile:
        """Times each kernel within whole runs, on `inputs` or else on `sample_inputs(dims)`."""
        return Profile(_core.profile(self, self._feed(inputs, dims)))

    def save(self, path: StrPath) -> None:
        """Writes the artifact whole, or not at all."""
        self._save(os.fspath(path))

    def _like(self, compiled: _core.Model, seed: int | None) -> "Model":
        return Model(compiled, self._executor, self._asked_device, seed)

    def _feed(
        self, inputs: Mapping[str, Any] | None, dims: Mapping[str, int] | None
    ) -> Mapping[str, Any]:
        if inputs is None:
            return self.sample_inputs(dims)
        if dims:
            raise InputError("give inputs or dims, not both: the inputs have their own sizes")
        return inputs

    def __reduce__(self) -> tuple[Any, ...]:
        settings = self._executor, self._asked_device, self._seed, self._entry_name()
        return _unpickle, (self._bytes(), *settings)

    def __repr__(self) -> str:
        return f"<trivet.Model ({_signature(self._inputs())}) -> ({_signature(self._outputs())})>"


def load(
    path: StrPath,
    *,
    executor: Executor = "auto",
    device: str | None = None,
    seed: int | None = None,
) -> Model:
    """Opens an artifact, without compiling. It holds machine code, so load only what you trust."""
    return Model(_core.load(os.fsdecode(path), executor, device), executor, device, seed)


def _unpickle(
    artifact: bytes,
    executor: Executor,
    device: str | None = None,
    seed: int | None = None,
    entry: str = "main",
) -> Model:
    return Model(_core.load(artifact, executor, device)._entry(entry), executor, device, seed)


def checked_seed(seed: object) -> int:
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**64:
        raise InputError(f"seed should be an integer from 0 to 2**64 - 1, not {seed!r}")
    return int(seed)


def _describe(rows: list[tuple[str, str, list[int | str]]]) -> list[TensorInfo]:
    return [TensorInfo(name, numpy_dtype(dtype), tuple(shape)) for name, dtype, shape in rows]


def _signature(rows: list[tuple[str, str, list[int | str]]]) -> str:
    return ", ".join(f"{name}: {dtype}[{','.join(map(str, shape))}]" for name, dtype, shape in rows)
