"""What the benchmarks that print a table to a section have in common."""

import argparse
import dataclasses
import os
import statistics
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path

import trivet
from baselines import WITH_DEFAULTS
from machine import Limits
from markdown_table import print_heading, print_row
from rounds import FEWEST_ROUNDS, BudgetedRounds
from trivet._compare.command import count
from trivet._compare.engines import Engine, Trivet
from trivet._compare.sweep import Configuration
from trivet._compare.tables import summary
from trivet._compare.worker import WorkerError


def milliseconds(times: Sequence[float]) -> str:
    if not times:
        return "failed"
    value = statistics.median(times) * 1e3
    return f"{value:.1f}" if value >= 10 else f"{value:#.3g}"


def print_table(
    configs: Iterable[Configuration],
    baselines: Sequence[type[Engine]],
    limits: Limits | None = None,
) -> Iterator[Configuration]:
    """Prints a row for each configuration as it passes, and then a summary."""
    defaults = [baseline for baseline in baselines if baseline in WITH_DEFAULTS]
    if any(baseline.quantises for baseline in baselines):
        defaults = []  # Those are in float32.
    fields = {"speed": baselines}
    if 0 < len(defaults) < len(baselines):
        fields["speed against defaults"] = defaults
    latencies = [f"{Trivet.title}, ms", *(f"{engine.title}, ms" for engine in baselines)]
    shares = ["of the FMA peak", "of a microkernel's rate"] if limits else []
    print_heading("model", "sizes", *latencies, *fields, "rounds", "GFLOP/s", *shares)
    seen = []
    for config in configs:
        times = (milliseconds(result.times) for result in config.results)
        print_row(config.model, config.sizes, *times, *_figures(config, fields.values(), limits))
        seen.append(config)
        yield config
    print(f"\n{summary(seen, baselines)}")
    if len(fields) > 1 and (line := summary(seen, defaults)):
        print(f"With the baselines' defaults alone: {line}")
    if limits and any(config.speedup() for config in seen):
        peak, tile = limits.median("flops") / 1e9, limits.median("tile_flops") / 1e9
        print(f"The FMA peak was {peak:.0f} GFLOP/s, and a bare microkernel's {tile:.0f}.")


def _figures(
    config: Configuration, fields: Iterable[Sequence[type[Engine]]], limits: Limits | None
) -> Iterator[str]:
    ours, speedups = (config.results[0], [config.speedup(baselines) for baselines in fields])
    if not any(speedups):
        return
    yield from (f"**{speedup:.2f}x**" if speedup else "" for speedup in speedups)
    yield str(len(ours.times))
    yield f"{config.flops / ours.latency / 1e9:.0f}"
    if limits:
        yield f"{limits.share('flops', config.flops, ours.times):.0%}"
        yield f"{limits.share('tile_flops', config.flops, ours.times):.0%}"


def print_errors(configs: Sequence[Configuration]) -> None:
    print()
    print_heading("model", "sizes", *(f"{it.engine.title}, error" for it in configs[0].results))
    for config in configs:
        print_row(config.model, config.sizes, *(f"{it.error:.1%}" for it in config.results))


def failures(configs: Iterable[Configuration]) -> list[str]:
    return [
        f"{config.model}, {config.sizes}, {result.engine.title}: {result.failure}"
        for config in configs
        for result in config.results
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


def report_table(
    label: str,
    measured: Iterable[Configuration],
    baselines: Sequence[type[Engine]],
    write: Callable[[Configuration], None],
    with_errors: bool,
) -> list[str]:
    """Returns the failures. `label` tells this table's rows from the others in the CSV file."""
    configs = list(print_table(measured, baselines))
    for config in configs:
        write(dataclasses.replace(config, model=f"{config.model} ({label})"))
    if with_errors:
        print_errors(configs)
    return failures(configs)


def parse_arguments(
    parser: argparse.ArgumentParser, sections: Collection[str], seconds: int = 10
) -> tuple[argparse.Namespace, BudgetedRounds]:
    """Adds the choice of sections, rounds and a CSV file to what `parser` has."""
    add = parser.add_argument
    add("sections", metavar="SECTION", nargs="*", help=f"some of {', '.join(sections)}")
    add(
        "--rounds",
        type=count,
        default=BudgetedRounds.count,
        help="per configuration (default: %(default)s)",
    )
    budget = f"after which a configuration stops, if it has had {FEWEST_ROUNDS} rounds"
    add("--seconds", type=count, default=seconds, help=f"{budget} (default: %(default)s)")
    turn = "an engine's time in each round (default: %(default)s)"
    add("--turn", type=count, default=round(BudgetedRounds.turn * 1e3), metavar="MS", help=turn)
    add("--csv", type=Path, default=os.devnull, metavar="FILE")
    args = parser.parse_intermixed_args()
    if unknown := set(args.sections) - set(sections):
        parser.error(f"choose from {', '.join(sections)}, not {', '.join(sorted(unknown))}")
    return args, BudgetedRounds(args.rounds, args.turn / 1e3, args.seconds)
