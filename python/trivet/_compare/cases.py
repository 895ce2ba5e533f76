"""From a model's name and the sizes asked for to what the engines are given."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

import trivet
from trivet._compare.engines import Case
from trivet._compare.exports import exported, is_named
from trivet._compare.worker import in_fresh_process


@dataclass(frozen=True)
class Sizes:
    """Values for a model's symbolic sizes: by name, or else by their place in an input."""

    batch: int
    seq: int
    named: Mapping[str, int] = field(default_factory=dict)

    def for_model(self, model: trivet.Model) -> dict[str, int]:
        dims: dict[str, int] = {}
        for tensor in model.inputs:
            for size, value in zip(tensor.shape, (self.batch, self.seq), strict=False):
                if isinstance(size, str):
                    dims.setdefault(size, value)
        return dims | dict(self.named)


def prepare(model: str, sizes: Sizes, threads: int, target: str = "cpu") -> Case:
    path = exported(model, sizes.batch) if is_named(model) else Path(model)
    return Case(model, path, in_fresh_process(_sample_inputs, path, sizes), threads, target)


def batch_and_length(case: Case) -> tuple[int | None, int | None]:
    """The sizes that are really run, which a model may have fixed. Only token ids have a length."""
    first = next(iter(case.inputs.values()), None)
    if first is None or first.ndim == 0:
        return None, None
    return first.shape[0], first.shape[1] if first.ndim == 2 and first.dtype.kind == "i" else None


def title(case: Case) -> str:
    batch, length = batch_and_length(case)
    figures = {"batch": batch, "length": length, "threads": case.threads}
    return ", ".join([case.model, *(f"{name} {n}" for name, n in figures.items() if n is not None)])


def _sample_inputs(path: Path, sizes: Sizes) -> dict[str, NDArray[Any]]:
    # It takes the compiler to know which inputs are indices, and into what.
    model = trivet.compile(path)
    return model.sample_inputs(sizes.for_model(model))
