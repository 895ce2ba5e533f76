"""Joining the rows of several requests, and whether a model's answers allow that.

An artifact has no graph to read, so that is found by experiment. A row must give the same bits
beside other rows, and the same but for rounding as it gives without them. Any doubt only
makes requests run alone, so this is stricter than Ray's test, which refuses a model that fails.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trivet._errors import InputError
from trivet._model import Model

Tensors = dict[str, NDArray[Any]]

_SAMPLE_ROWS = 4
_SAMPLE_SIZES = 8, 64  # For the other named sizes, until the model takes one.
# Of the largest element. Sums may have another order in a batch, which 16-bit floats magnify.
_ROUNDING = 1e-2


def count_rows(feed: Tensors) -> int:
    """0 if the inputs do not agree."""
    counts = {len(x) if x.ndim else 0 for x in feed.values()}
    return counts.pop() if len(counts) == 1 else 0


def run_together(model: Model, feeds: Sequence[Tensors]) -> list[Tensors]:
    return _split(model.run(_joined(feeds)), [count_rows(feed) for feed in feeds])


def are_independent(model: Model, feeds: Sequence[Tensors], alone: Sequence[Tensors]) -> bool:
    """`alone` has what each feed gives by itself."""
    feed = _joined(feeds)
    together = model.run(feed)
    for end in (0, -1):
        among_copies = model.run({name: x[[end] * len(x)] for name, x in feed.items()})
        if any(
            x[end].tobytes() != among_copies[name][end].tobytes() for name, x in together.items()
        ):
            return False
    pairs = zip(_split(together, [count_rows(x) for x in feeds]), alone, strict=True)
    return all(_is_close(found[name], x) for found, own in pairs for name, x in own.items())


def may_be_independent(model: Model) -> bool:
    """As far as the shapes and some made-up rows show."""
    if not _has_rows(model):
        return False
    for size in _SAMPLE_SIZES:
        try:
            feeds = list(_sample_rows(model, size))
            return are_independent(model, feeds, [model.run(feed) for feed in feeds])
        except InputError:
            continue
    return False


def _has_rows(model: Model) -> bool:
    """Whether a free size is the first of every input and output, and is on no other axis."""
    tensors = [*model.inputs, *model.outputs]
    if not model.inputs or not all(x.shape and isinstance(x.shape[0], str) for x in tensors):
        return False
    names = {x.shape[0] for x in model.inputs}
    return all(x.shape[0] in names and names.isdisjoint(x.shape[1:]) for x in tensors)


def _sample_rows(model: Model, size: int) -> Iterator[Tensors]:
    """The rows differ in range and in their masks, so that any mixing of them shows."""
    sizes = {name: size for x in model.inputs for name in x.shape if isinstance(name, str)}
    sizes |= {str(x.shape[0]): _SAMPLE_ROWS for x in model.inputs}
    for i, row in enumerate(_split(model.sample_inputs(sizes), [1] * _SAMPLE_ROWS)):
        for x in row.values():
            if x.dtype.kind not in "biu":
                x *= x.dtype.type(1 + i)
            elif i % 2 and x.size > 1:
                x.flat[-1] = 0
        yield row


def _joined(parts: Sequence[Tensors]) -> Tensors:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _split(tensors: Tensors, rows: Sequence[int]) -> list[Tensors]:
    bounds = itertools.pairwise(itertools.accumulate(rows, initial=0))
    return [{name: x[first:end] for name, x in tensors.items()} for first, end in bounds]


def _is_close(found: NDArray[Any], expected: NDArray[Any]) -> bool:
    if expected.dtype.kind in "biu" or found.shape != expected.shape:
        return np.array_equal(found, expected)
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.allclose(found, expected, 0, _ROUNDING * largest, equal_nan=True)
