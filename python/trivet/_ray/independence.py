"""Whether a model answers each row on its own, as it must if Ray is to choose the batches.

An artifact has no graph to read, so this is found by experiment: a row's answer must stay the same
beside other rows, at another place in the batch, and in a batch of another size.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trivet._errors import DeviceError, InputError
from trivet._model import Model
from trivet._ray.columns import Columns, Feed

_SAMPLE_ROWS = 4
_SAMPLE_SIZES = 8, 64  # For the other named sizes, until the model takes one.
_RERUNS = 16  # So many draws of a random output will not all be equal.

# The same place in a batch of the same size is computed in the same way. Elsewhere the order of
# sums may differ, which 16-bit floats magnify, and which may tip a few comparisons over.
_SAME_TOLERANCE = 1e-5
_MOVED_TOLERANCE = 2e-2
_MOVED_OUTLIERS = 0.01

Run = Callable[[Sequence[int]], NDArray[Any]]


def check_on_samples(model: Model, columns: Columns, batch_size: int) -> None:
    """Does nothing if this machine cannot run the model, or the model takes no made-up rows."""
    rows = columns.fixed_rows or min(batch_size, _SAMPLE_ROWS)
    if rows == 1:
        return
    for size in _SAMPLE_SIZES:
        plain = model.sample_inputs(_sizes(model, rows, size))
        for feed in ({name: _varied(x) for name, x in plain.items()}, plain):
            try:
                results = model.run(feed)
            except DeviceError:
                return
            except InputError:
                continue
            check_independence(model, columns, feed, columns.chosen(results, rows))
            return


def check_independence(model: Model, columns: Columns, feed: Feed, answers: Feed) -> None:
    """`answers` are those for `feed`, which has at least two rows."""
    runs: dict[tuple[int, ...], Feed] = {}

    def run(output: str, rows: Sequence[int]) -> NDArray[Any]:
        if (key := tuple(rows)) not in runs:
            runs[key] = model.run({name: x[list(rows)] for name, x in feed.items()})
        return runs[key][output]

    for name, answer in answers.items():
        cause = _dependence(answer, partial(run, name), columns.fixed_rows)
        if cause and _is_random(model, feed, name, answer):
            cause = _random_dependence(model, feed, name, len(answer))
        if cause:
            remedy = (
                "compile the model for batches of one row"
                if columns.fixed_rows
                else "give batch_size=1"
            )
            raise InputError(
                f'the rows are not independent: a row of output "{name}" depends on {cause}, so '
                f"{remedy}, or pick the other outputs with outputs"
            )


def _dependence(answer: NDArray[Any], run: Run, fixed_rows: int | None) -> str | None:
    """What a row's answer depends on besides the row. `run` answers a batch of the given rows."""
    count = len(answer)
    ends = 0, count - 1
    if cause := _dependence_on_neighbours(answer, run):
        return cause
    order = [*range(1, count), 0]
    if any(map(_is_far, run(order), answer[order])):
        return "its place in the batch"
    if not fixed_rows and all(_is_far(run([i])[0], answer[i]) for i in ends):
        return "the size of its batch"
    return None


def _dependence_on_neighbours(answer: NDArray[Any], run: Run) -> str | None:
    count = len(answer)
    if any(_differences(run([i] * count)[i], answer[i], _SAME_TOLERANCE) for i in (0, count - 1)):
        return "the other rows of its batch"
    return None


def _random_dependence(model: Model, feed: Feed, output: str, count: int) -> str | None:
    """Under one seed, a row that keeps its place draws the same numbers."""

    def run(rows: Sequence[int]) -> NDArray[Any]:
        answers: Feed = model.with_seed(0).run({name: x[list(rows)] for name, x in feed.items()})
        return answers[output]

    return _dependence_on_neighbours(run(range(count)), run)


def _is_random(model: Model, feed: Feed, name: str, answer: NDArray[Any]) -> bool:
    return any(_differences(model.run(feed)[name], answer, _SAME_TOLERANCE) for _ in range(_RERUNS))


def _is_far(found: NDArray[Any], expected: NDArray[Any]) -> bool:
    return _differences(found, expected, _MOVED_TOLERANCE) > _MOVED_OUTLIERS


def _differences(found: NDArray[Any], expected: NDArray[Any], tolerance: float) -> float:
    """The share of the elements that differ, by more than `tolerance` of a typical one."""
    if found.shape != expected.shape:
        return 1
    if expected.dtype.kind in "biu":
        differs = found != expected
    else:
        found, expected = np.asarray(found, np.float64), np.asarray(expected, np.float64)
        sizes = np.abs(expected[np.isfinite(expected) & (expected != 0)])
        typical = np.median(sizes) if sizes.size else 0
        differs = ~np.isclose(found, expected, tolerance, tolerance * typical, equal_nan=True)
    return np.count_nonzero(differs) / max(1, expected.size)


def _sizes(model: Model, rows: int, other: int) -> dict[str, int]:
    return {
        size: other if axis else rows
        for tensor in model.inputs
        for axis, size in enumerate(tensor.shape)
        if isinstance(size, str)
    }


def _varied(x: NDArray[Any]) -> NDArray[Any]:
    """Seeded masks and plain integers are alike in all rows, which would hide any mixing."""
    if not np.array_equal(x[0], x[-1]):
        return x
    rows = x.reshape(len(x), x[0].size).copy()
    rows[1::2, -1:] = 0
    return rows.reshape(x.shape)
