"""From a model's name and a grid of sizes to the results of each configuration."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import trivet
from trivet._compare import progress
from trivet._compare.answers import criterion_for
from trivet._compare.benchmark import Benchmark, Result, Rules
from trivet._compare.engines import SUMMARY_BASELINES, Engine, Inputs, Setup, Trivet
from trivet._compare.exports import model_file
from trivet._compare.worker import WorkerError


@dataclass(frozen=True)
class Sizes:
    """Values for a model's symbolic sizes: by name, or else by their place in an input."""

    batch: int
    seq: int
    named: Mapping[str, int] = field(default_factory=dict)
    fills: Mapping[str, str] = field(default_factory=dict)  # a number or a size, for an input

    def for_model(self, model: trivet.Model) -> dict[str, int]:
        dims: dict[str, int] = {}
        for tensor in model.inputs:
            values = (self.batch, self.seq)[:: -1 if _is_time_major(tensor.shape) else 1]
            for size, value in zip(tensor.shape, values, strict=False):
                if isinstance(size, str):
                    dims.setdefault(size, value)
        return dims | dict(self.named)

    def inputs_for(self, model: trivet.Model) -> Inputs:
        dims = self.for_model(model)
        inputs = model.sample_inputs(dims)
        for name, fill in self.fills.items():
            try:
                inputs[name].fill(float(dims.get(fill, fill)))
            except (KeyError, ValueError):
                raise trivet.InputError(
                    f"--fill {name}={fill} should name one of {list(inputs)}, and then a number or "
                    f"one of {list(dims)}"
                ) from None
        return inputs

    def __str__(self) -> str:
        return f"{self.batch}x{self.seq}"


@dataclass(frozen=True)
class Configuration:
    """One model at the sizes that were really run, which it may have fixed or may not have."""

    model: str
    batch: int | None
    length: int | None
    results: Sequence[Result]  # Trivet's comes first.
    flops: int = 0

    @property
    def sizes(self) -> str:
        if self.length is not None:
            return f"{self.batch}x{self.length}"
        return "no batch" if self.batch is None else f"batch {self.batch}"

    def speedup(self, baselines: Sequence[type[Engine]] = SUMMARY_BASELINES) -> float | None:
        """Trivet's speed over that of the fastest of these baselines, if it and any of them ran."""
        timed = [result for result in self.results if result.speedup > 0]
        return min((result.speedup for result in timed if result.engine in baselines), default=None)


@dataclass(frozen=True)
class Sweep:
    """What is the same for all models. `options` are keywords of `trivet.compile`."""

    grid: Sequence[Sizes]
    rules: Rules
    threads: int
    options: Mapping[str, Any] = field(default_factory=dict)
    file: Callable[[str, int], Path] = model_file  # of a model at a batch size
    via: str = "onnx"
    calibration: Sequence[Inputs] = ()

    def configurations(self, model: str) -> Iterator[Configuration]:
        """Yields each configuration as soon as it is measured, or has failed."""
        grids: dict[Path, list[Sizes]] = {}  # An image model has a file for each batch.
        try:
            for sizes in self.grid:
                with progress.step(f"exporting {model}"):
                    grids.setdefault(self.file(model, sizes.batch), []).append(sizes)
        except (WorkerError, ImportError) as error:
            yield from (self._failed(model, sizes, error) for sizes in self.grid)
            return
        for path, grid in grids.items():
            batch, *others = {sizes.batch for sizes in grid}
            shared = None if others else batch
            setup = Setup(
                model, path, self.threads, self.options, self.via, shared, self.calibration
            )
            yield from self._measure(setup, grid)

    def _measure(self, setup: Setup, grid: Sequence[Sizes]) -> Iterator[Configuration]:
        with Benchmark(setup, self.rules) as benchmark:
            try:
                # It takes the compiler to know which inputs are indices, and into what.
                with progress.step(f"compiling {setup.model}"):
                    model = _compiled(benchmark)
            except (WorkerError, trivet.Error) as error:
                yield from (self._failed(setup.model, sizes, error) for sizes in grid)
                return
            criterion = None if benchmark.quantises else criterion_for(model._operators())
            measured = []
            for sizes in grid:
                if (dims := sizes.for_model(model)) in measured:
                    continue  # Not every model has a batch and a length to vary.
                measured.append(dims)
                try:
                    inputs = sizes.inputs_for(model)
                except (trivet.Error, MemoryError) as error:
                    yield self._failed(setup.model, sizes, error)
                    continue
                with progress.step(f"{setup.model}, {sizes} ({len(measured)} of {len(grid)})"):
                    results = benchmark.run(inputs, criterion)
                flops = model._cost(dims)["flops"] if results[0].times else 0
                yield Configuration(setup.model, *_batch_and_length(model, inputs), results, flops)

    def _failed(self, model: str, sizes: Sizes, error: Exception) -> Configuration:
        baselines = [Result(baseline, failure="not run") for baseline in self.rules.baselines]
        return Configuration(
            model, sizes.batch, sizes.seq, [Result(Trivet, failure=str(error)), *baselines]
        )


def _compiled(benchmark: Benchmark) -> trivet.Model:
    with tempfile.TemporaryDirectory() as folder:
        artifact = Path(folder) / "model.trivet"
        benchmark.save_artifact(artifact)
        return trivet.load(artifact)


def _is_time_major(shape: Sequence[int | str]) -> bool:
    """The batch comes first, unless the names of the sizes say otherwise."""
    first, second, *_ = [str(size).lower() for size in (*shape, "", "")]
    return "batch" not in first and ("seq" in first or "batch" in second)


def _batch_and_length(model: trivet.Model, inputs: Inputs) -> tuple[int | None, int | None]:
    """Only token ids, which MXNet has as floats, and time-major inputs have a length."""
    first = next(iter(inputs.values()), None)
    if first is None or first.ndim == 0:
        return None, None
    if first.ndim > 1 and _is_time_major(model.inputs[0].shape):
        return first.shape[1], first.shape[0]
    is_text = first.ndim == 2 and (first.dtype.kind == "i" or model.inputs[0].shape[1] == "seq")
    return first.shape[0], first.shape[1] if is_text else None
