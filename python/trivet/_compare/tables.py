"""A race's results, for people and for programs."""

from collections.abc import Sequence

from trivet._compare.race import Result

CSV_COLUMNS = ("model", "batch_size", "sequence_length", "latency", "memory", "engine", "speedup")


def csv_row(model: str, sizes: tuple[int | None, int | None], result: Result) -> list[object]:
    return [model, *sizes, result.latency, result.memory, result.engine, result.speedup]


def table(title: str, results: Sequence[Result]) -> str:
    heading = f"  {'engine':<12}{'latency, ms':>13}{'peak, MiB':>11}   Trivet's speed"
    return "\n".join([title, heading, *map(_line, results)])


def _line(result: Result) -> str:
    figures = f"  {result.engine:<12}{result.latency * 1e3:>13.3f}{result.memory:>11.0f}"
    if result.failure:
        return f"{figures}   {result.failure}"
    return f"{figures}   {result.speedup:.2f}x" if result.speedup > 0 else figures
