"""A sweep's results, for people and for programs."""

import csv
import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from trivet._compare.benchmark import Result
from trivet._compare.engines import SUMMARY_BASELINES, Engine
from trivet._compare.sweep import Configuration

CSV_COLUMNS = ("model", "batch_size", "sequence_length", "latency", "memory", "engine", "speedup")


@contextmanager
def csv_writer(path: Path) -> Iterator[Callable[[Configuration], None]]:
    """Each configuration reaches the file at once, since a sweep is long."""
    with path.open("w", newline="", buffering=1, encoding="utf-8") as file:
        rows = csv.writer(file, lineterminator="\n")
        rows.writerow(CSV_COLUMNS)
        yield lambda config: rows.writerows(csv_rows(config))


def csv_rows(config: Configuration) -> Iterator[Sequence[object]]:
    for it in config.results:
        yield (
            config.model,
            config.batch,
            config.length,
            it.latency,
            it.memory,
            it.engine.name,
            it.speedup,
        )


def table(config: Configuration) -> str:
    width = max(20, *(len(result.engine.title) for result in config.results))
    has_errors = any(not math.isnan(result.error) for result in config.results)
    errors = f"{'error':>9}" if has_errors else ""
    heading = f"  {'engine':<{width}}{'latency, ms':>13}{'peak, MiB':>11}{errors}   Trivet's speed"
    lines = (_line(result, width, has_errors) for result in config.results)
    return "\n".join([f"{config.model}, {config.sizes}", heading, *lines])


def _line(result: Result, width: int, has_errors: bool) -> str:
    figures = f"  {result.engine.title:<{width}}{result.latency * 1e3:>13.3f}{result.memory:>11.0f}"
    figures += f"{result.error:>9.2%}" if has_errors else ""
    if result.failure:
        return f"{figures}   {result.failure}"
    return f"{figures}   {result.speedup:.2f}x" if result.speedup > 0 else figures


def by_length(configs: Sequence[Configuration]) -> str:
    """Trivet's latency, for each model and batch by length. It is empty without several lengths."""
    lengths = sorted({config.length for config in configs if config.length is not None})
    if len(lengths) < 2:
        return ""
    rows: dict[str, dict[int, float]] = {}
    for config in configs:
        if config.length is not None:
            row = rows.setdefault(f"{config.model}, batch {config.batch}", {})
            row[config.length] = config.results[0].latency * 1e3
    title = "Trivet's latency in ms, by length"
    width = max(map(len, (title, *rows)))
    lines = [f"{title:<{width}}" + "".join(f"{length:>11}" for length in lengths)]
    for name, row in rows.items():
        figures = (f"{row[length]:>11.3f}" if length in row else " " * 11 for length in lengths)
        lines.append(f"{name:<{width}}{''.join(figures)}")
    return "\n".join(lines)


def summary(
    configs: Sequence[Configuration], baselines: Sequence[type[Engine]] = SUMMARY_BASELINES
) -> str:
    """Trivet against the fastest of `baselines` in each configuration, if any has both."""
    speedups = [(speedup, config) for config in configs if (speedup := config.speedup(baselines))]
    if not speedups:
        return ""
    timed = [it.engine for _, config in speedups for it in config.results if not it.failure]
    titles = [engine.title for engine in baselines if engine in timed]
    # Among several, an engine counts once, in however many settings it ran.
    engines = dict.fromkeys(title.split(",")[0] if titles[1:] else title for title in titles)
    *others, last = engines
    best = "fastest" if others[1:] else "faster"
    against = f"the {best} of {', '.join(others)} and {last}" if others else last
    mean = statistics.geometric_mean(speedup for speedup, _ in speedups)
    least, worst = min(speedups, key=lambda pair: pair[0])
    return (
        f"Against {against}, in {len(speedups)} of {len(configs)} configurations: "
        f"geometric mean {mean:.2f}x, worst {least:.2f}x ({worst.model}, {worst.sizes})."
    )
