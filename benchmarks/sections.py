"""What the benchmarks that print a table to a section have in common."""

import argparse
import os
import statistics
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path

import trivet
from machine import Limits
from markdown_table import print_heading, print_row
from trivet._compare.command import count
from trivet._compare.engines import DEFAULT_RIVALS, ENGINES
from trivet._compare.sweep import Cell
from trivet._compare.tables import summary
from trivet._compare.timing import FEWEST_ROUNDS, Rounds
from trivet._compare.worker import WorkerError


def milliseconds(times: Sequence[float]) -> str:
    if not times:
        return "failed"
    value = statistics.median(times) * 1e3
    return f"{value:.1f}" if value >= 10 else f"{value:#.3g}"


def print_race(
    cells: Iterable[Cell], peers: Sequence[str], limits: Limits | None = None
) -> Iterator[Cell]:
    """Prints a row for each cell as it passes, and then a summary."""
    defaults = [peer for peer in peers if peer in DEFAULT_RIVALS]
    fields = {"speed": peers}
    if 0 < len(defaults) < len(peers):
        fields["speed against defaults"] = defaults
    latencies = (f"{ENGINES[engine].title}, ms" for engine in ("trivet", *peers))
    shares = ["of the FMA peak", "of the tile's rate"] if limits else []
    print_heading("model", "sizes", *latencies, *fields, "rounds", "GFLOP/s", *shares)
    seen = []
    for cell in cells:
        times = (milliseconds(result.times) for result in cell.results)
        print_row(cell.model, cell.sizes, *times, *_figures(cell, fields.values(), limits))
        seen.append(cell)
        yield cell
    print(f"\n{summary(seen, peers)}")
    if len(fields) > 1 and (line := summary(seen, defaults)):
        print(f"With the peers' defaults alone: {line}")
    if limits and any(cell.speedup() for cell in seen):
        peak, tile = limits.median("flops") / 1e9, limits.median("tile_flops") / 1e9
        print(f"The FMA peak was {peak:.0f} GFLOP/s, and the bare tile's rate {tile:.0f}.")


def _figures(cell: Cell, fields: Iterable[Sequence[str]], limits: Limits | None) -> Iterator[str]:
    ours, speedups = cell.results[0], [cell.speedup(peers) for peers in fields]
    if not any(speedups):
        return
    yield from (f"**{speedup:.2f}x**" if speedup else "" for speedup in speedups)
    yield str(len(ours.times))
    yield f"{cell.flops / ours.latency / 1e9:.0f}"
    if limits:
        yield f"{limits.share('flops', cell.flops, ours.times):.0%}"
        yield f"{limits.share('tile_flops', cell.flops, ours.times):.0%}"


def failures(cells: Iterable[Cell]) -> list[str]:
    return [
        f"{cell.model}, {cell.sizes}, {ENGINES[result.engine].title}: {result.failure}"
        for cell in cells
        for result in cell.results
        if result.failure
    ]


def print_section(title: str, report: Callable[[], list[str]]) -> bool:
    """`report` prints a table, and returns what has failed. Returns whether nothing has."""
    print(f"\n## {title}\n")
    try:
        faults = report()
    except (trivet.Error, WorkerError, OSError) as error:
        faults = [str(error)]
    for fault in faults:
        print(f"\n**Failed:** {fault}", flush=True)
    return not faults


def parse_arguments(
    parser: argparse.ArgumentParser, sections: Collection[str]
) -> tuple[argparse.Namespace, Rounds]:
    """Adds the choice of sections, rounds and a CSV file to what `parser` has."""
    add = parser.add_argument
    add("sections", metavar="SECTION", nargs="*", help=f"some of {', '.join(sections)}")
    add("--rounds", type=count, default=Rounds.count, help="per cell (default: %(default)s)")
    budget = f"after which a cell stops, if it has had {FEWEST_ROUNDS} rounds"
    add("--seconds", type=count, default=10, help=f"{budget} (default: %(default)s)")
    turn = "an engine's time in each round (default: %(default)s)"
    add("--turn", type=count, default=round(Rounds.turn * 1e3), metavar="MS", help=turn)
    add("--csv", type=Path, default=os.devnull, metavar="FILE")
    args = parser.parse_intermixed_args()
    if unknown := set(args.sections) - set(sections):
        parser.error(f"choose from {', '.join(sections)}, not {', '.join(sorted(unknown))}")
    return args, Rounds(args.rounds, args.seconds, args.turn / 1e3)
