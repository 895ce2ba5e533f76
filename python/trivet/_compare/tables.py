"""A sweep's results, for people and for programs."""

import csv
import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from trivet._compare.engines import ENGINES, RIVALS
from trivet._compare.race import Result
from trivet._compare.sweep import Cell

CSV_COLUMNS = ("model", "batch_size", "sequence_length", "latency", "memory", "engine", "speedup")


@contextmanager
def csv_writer(path: Path) -> Iterator[Callable[[Cell], None]]:
    """Each cell reaches the file at once, since a sweep is long."""
    with path.open("w", newline="", buffering=1, encoding="utf-8") as file:
        rows = csv.writer(file, lineterminator="\n")
        rows.writerow(CSV_COLUMNS)
        yield lambda cell: rows.writerows(csv_rows(cell))


def csv_rows(cell: Cell) -> Iterator[Sequence[object]]:
    for it in cell.results:
        yield cell.model, cell.batch, cell.length, it.latency, it.memory, it.engine, it.speedup


def table(cell: Cell) -> str:
    heading = f"  {'engine':<20}{'latency, ms':>13}{'peak, MiB':>11}   Trivet's speed"
    return "\n".join([f"{cell.model}, {cell.sizes}", heading, *map(_line, cell.results)])


def _line(result: Result) -> str:
    title = ENGINES[result.engine].title
    figures = f"  {title:<20}{result.latency * 1e3:>13.3f}{result.memory:>11.0f}"
    if result.failure:
        return f"{figures}   {result.failure}"
    return f"{figures}   {result.speedup:.2f}x" if result.speedup > 0 else figures


def by_length(cells: Sequence[Cell]) -> str:
    """Trivet's latency, for each model and batch by length. It is empty without several lengths."""
    lengths = sorted({cell.length for cell in cells if cell.length is not None})
    if len(lengths) < 2:
        return ""
    rows: dict[str, dict[int, float]] = {}
    for cell in cells:
        if cell.length is not None:
            row = rows.setdefault(f"{cell.model}, batch {cell.batch}", {})
            row[cell.length] = cell.results[0].latency * 1e3
    title = "Trivet's latency in ms, by length"
    width = max(map(len, (title, *rows)))
    lines = [f"{title:<{width}}" + "".join(f"{length:>11}" for length in lengths)]
    for name, row in rows.items():
        figures = (f"{row[length]:>11.3f}" if length in row else " " * 11 for length in lengths)
        lines.append(f"{name:<{width}}{''.join(figures)}")
    return "\n".join(lines)


def summary(cells: Sequence[Cell], peers: Sequence[str] = RIVALS) -> str:
    """Trivet against the fastest of `peers` in each cell. It is empty if no cell has both."""
    speedups = [(speedup, cell) for cell in cells if (speedup := cell.speedup(peers))]
    if not speedups:
        return ""
    timed = [it.engine for _, cell in speedups for it in cell.results if not it.failure]
    titles = [ENGINES[name].title for name in peers if name in timed]
    # Among several, a rival counts once, in however many settings it ran.
    rivals = dict.fromkeys(title.split(",")[0] if titles[1:] else title for title in titles)
    against = ("the faster of " if len(rivals) > 1 else "") + " and ".join(rivals)
    mean = statistics.geometric_mean(speedup for speedup, _ in speedups)
    least, worst = min(speedups, key=lambda pair: pair[0])
    return (
        f"Against {against}, in {len(speedups)} of {len(cells)} cells: geometric mean {mean:.2f}x, "
        f"worst {least:.2f}x ({worst.model}, {worst.sizes})."
    )
