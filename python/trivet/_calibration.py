"""Calibration data, in the forms that the binding takes."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any

from trivet._errors import InputError

_END = object()


class Samples:
    """One of `file`, `stacked` and `iterator` is set. An array without a name is the only input."""

    def __init__(self, given: Any) -> None:
        self.file = ""
        self.stacked: Mapping[str, Any] = {}
        self.iterator: Iterator[Any] | None = None
        self._count = 0
        self._taken = 0
        self._bar: Any = None
        if isinstance(given, str | os.PathLike):
            self.file = os.fsdecode(given)
        elif isinstance(given, Mapping) or hasattr(given, "shape"):
            self.stacked = _named(given)
        elif isinstance(given, Iterable):
            self.iterator = iter(given)
            self._count = _length_of(given)
        else:
            kind = type(given).__name__
            raise InputError(f"calibration should be an iterable of inputs or an .npz, not {kind}")

    def next(self) -> Mapping[str, Any] | None:
        assert self.iterator is not None
        sample = next(self.iterator, _END)
        if sample is not _END:
            self._taken += 1
            return _named(_unwrapped(sample, self._taken - 1))
        if self._bar is not None:
            self._bar.close()
        return None

    def show(self, done: int, total: int) -> None:
        """The bar appears only on a terminal."""
        from tqdm import tqdm

        if self._bar is None:
            count = total or self._count or None
            self._bar = tqdm(desc="calibrating", total=count, disable=None, leave=False)
        self._bar.update()
        if done == total:
            self._bar.close()


def _unwrapped(sample: Any, number: int) -> Any:
    """PyTorch's loaders put even a lone tensor in a list, and often its label beside it."""
    found = f"a {type(sample).__name__}"
    if isinstance(sample, tuple | list) and sample and hasattr(sample[0], "shape"):
        if len(sample) == 1:
            return sample[0]
        found += f" of {len(sample)}: name the inputs, and leave out any labels"
    elif isinstance(sample, Mapping | list) or hasattr(sample, "shape"):
        return sample
    raise InputError(f"calibration sample {number} should be a dict or an array, not {found}")


def _named(sample: Any) -> Mapping[str, Any]:
    return sample if isinstance(sample, Mapping) else {"": sample}


def _length_of(samples: Iterable[Any]) -> int:
    try:
        return len(samples) if isinstance(samples, Sized) else 0
    except TypeError:  # As from PyTorch's loader of a stream.
        return 0
