"""Measures text encoders against ONNX Runtime and OpenVINO, and prints the tables as Markdown."""

import argparse
import dataclasses
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

import trivet
from baselines import AT_THEIR_BEST
from machine import Limits
from markdown_table import print_heading, print_row
from rounds import BudgetedRounds
from sections import failures, milliseconds, parse_arguments, print_section, print_table
from trivet._compare.answers import disagreement
from trivet._compare.benchmark import Rules
from trivet._compare.command import count, plot_path
from trivet._compare.engines import Engine, Inputs, OpenVino, Outputs, StaticOpenVino
from trivet._compare.exports import model_file
from trivet._compare.sweep import Configuration, Sizes, Sweep
from trivet._compare.tables import csv_writer
from trivet._compare.timing import median_ratio

MODELS = {
    "bert": "hf:google-bert/bert-base-uncased",
    "distilbert": "hf:distilbert/distilbert-base-uncased",
    "roberta": "hf:FacebookAI/roberta-base",
    "albert": "hf:albert/albert-base-v2",
    "electra": "random:electra",  # Its default sizes are ELECTRA-small's.
}
GRID = ",".join(f"{batch}x{seq}" for batch in (1, 4) for seq in (32, 64, 128, 256))
ALL = ",".join(MODELS)
# One of each shape: RoBERTa has BERT's layers, and DistilBERT has half of them.
SOME = "bert,albert,electra"
PREFACE = """\
Float32; threads: {threads}.
Speed is the best baseline's time over Trivet's, in the median round.

- Trivet runs one compilation with symbolic sizes. "OpenVINO, static" is compiled for each size.
- "ONNX Runtime, tuned" runs without its SkipLayerNormFusion.
- The speed against defaults leaves those two settings out.
- The machine's limits are measured in every round, each as the best of nine bursts.
- A `random:` model has seeded random weights."""


@dataclasses.dataclass(frozen=True)
class Plan:
    """What one section measures, and how."""

    models: Sequence[str]
    grid: Sequence[Sizes]
    rounds: BudgetedRounds
    threads: int
    csv: Path
    plot: Path | None


# Trivet against its baselines.


def measure(
    plan: Plan, baselines: Sequence[type[Engine]] = AT_THEIR_BEST, target: str = "cpu"
) -> Iterator[Configuration]:
    # The limits are those of the widest registers, which another target may not use.
    limits = Limits(plan.threads) if target == "cpu" else None
    rules = Rules(
        baselines, dataclasses.replace(plan.rounds, beside=limits.measure if limits else None)
    )
    sweep = Sweep(plan.grid, rules, plan.threads, {"target": target})
    configs = (config for model in plan.models for config in sweep.configurations(model))
    return print_table(configs, baselines, limits)


def report_grid(plan: Plan) -> list[str]:
    configs = []
    with csv_writer(plan.csv) as write:
        for config in measure(plan):
            write(config)
            configs.append(config)
    if plan.plot:
        from trivet._compare.plot import draw

        draw(configs, f"Float32; threads: {plan.threads}.", plan.plot)
    return failures(configs)


def report_one_thread(plan: Plan) -> list[str]:
    return failures(measure(dataclasses.replace(plan, threads=1)))


def report_odd_lengths(plan: Plan) -> list[str]:
    return failures(measure(plan))


def report_avx2(plan: Plan) -> list[str]:
    # ONNX Runtime has no switch that holds it to AVX2.
    return failures(measure(plan, [OpenVino, StaticOpenVino], "cpu:avx2"))


# Trivet against itself. Its models share one pool, so they can take turns in this process.


def compare_runs(
    rounds: BudgetedRounds,
    row: Sequence[object],
    run: Callable[[], Outputs],
    base: Callable[[], Outputs],
) -> list[str]:
    """Prints a row that says how much longer `run` takes than `base`, if their answers agree."""
    if fault := disagreement(run(), base()):
        return [f"{', '.join(map(str, row))}: {fault}"]
    times, base_times = rounds.measure(run, base)
    longer = f"**{median_ratio(times, base_times) - 1:+.1%}**"
    print_row(*row, milliseconds(times), milliseconds(base_times), longer, len(times))
    return []


def outputs(model: trivet.Model, inputs: Inputs) -> list[NDArray[Any]]:
    return list(model.run(inputs).values())


def report_symbolic(plan: Plan) -> list[str]:
    print_heading("model", "sizes", "symbolic, ms", "exact, ms", "symbolic's time", "rounds")
    faults = []
    for name in plan.models:
        symbolic = trivet.compile(model_file(name))
        for sizes in plan.grid:
            dims = sizes.for_model(symbolic)
            inputs, exact = (
                symbolic.sample_inputs(dims),
                trivet.compile(model_file(name), dims=dims),
            )
            runs = (partial(outputs, model, inputs) for model in (symbolic, exact))
            faults += compare_runs(plan.rounds, (name, sizes), *runs)
    return faults


def time_major_outputs(model: trivet.Model, inputs: Inputs) -> Outputs:
    """Views of them with the batch first. A pooled output has no length."""
    return [array.swapaxes(0, 1) if array.ndim == 3 else array for array in outputs(model, inputs)]


def report_layouts(plan: Plan) -> list[str]:
    print_heading("model", "sizes", "TN, ms", "NT, ms", "TN's time", "rounds")
    name, faults = "zoo:bert-base", []
    tn, nt = (trivet.compile(name, model_options={"layout": layout}) for layout in ("TN", "NT"))
    for sizes in plan.grid:
        inputs = nt.sample_inputs(sizes.for_model(nt))
        transposed = {key: array.T.copy() for key, array in inputs.items()}
        runs = partial(time_major_outputs, tn, transposed), partial(outputs, nt, inputs)
        faults += compare_runs(plan.rounds, (name, sizes), *runs)
    return faults


def report_arena(plan: Plan) -> list[str]:
    print_heading("model", "sizes", "arena, MiB", "KiB per token")
    for name in plan.models:
        model = trivet.compile(model_file(name))
        for sizes in plan.grid:
            arena = model._cost(sizes.for_model(model))["arena_bytes"]
            per_token = arena / (sizes.batch * sizes.seq)
            print_row(name, sizes, f"{arena / 2**20:.1f}", f"{per_token / 2**10:.1f}")
    return []


def report_time_per_flop(plan: Plan) -> list[str]:
    print_heading(
        "model", "sizes", "ms", "GFLOP/s", f"time per FLOP, over {plan.grid[0]}'s", "rounds"
    )
    for name in plan.models:
        model = trivet.compile(model_file(name))
        cases = [sizes.for_model(model) for sizes in plan.grid]
        runs = [partial(model.run, model.sample_inputs(dims)) for dims in cases]
        for run in runs:
            run()
        all_times = plan.rounds.measure(*runs)
        flops = [model._cost(dims)["flops"] for dims in cases]
        for sizes, times, work in zip(plan.grid, all_times, flops, strict=True):
            rate = f"{work / statistics.median(times) / 1e9:.0f}"
            ratio = median_ratio(times, all_times[0]) * flops[0] / work
            print_row(name, sizes, milliseconds(times), rate, f"**{ratio:.2f}**", len(times))
    return []


class Section(NamedTuple):
    title: str
    report: Callable[[Plan], list[str]]  # Prints a table, and returns what has failed.
    models: str
    grid: str


SECTIONS = {
    "grid": Section("Against the fastest baseline", report_grid, ALL, GRID),
    "thread": Section("On one thread", report_one_thread, SOME, "1x32,1x128"),
    "odd": Section("At odd lengths", report_odd_lengths, SOME, "1x47,3x101"),
    "avx2": Section("Held to AVX2", report_avx2, SOME, "1x32,1x128"),
    "symbolic": Section("Symbolic sizes against exact", report_symbolic, SOME, "1x32,1x47,4x128"),
    "layouts": Section("TN against NT", report_layouts, "bert", "1x128,4x32,4x128"),
    "arena": Section("Memory at long lengths", report_arena, SOME, "32x128,32x256,32x512"),
    "long": Section("Time at long lengths", report_time_per_flop, "bert", "4x256,32x512"),
}


def model_names(text: str) -> list[str]:
    return [MODELS.get(name, name) for name in text.split(",")]


def grid_sizes(text: str) -> list[Sizes]:
    pairs = (pair.split("x") for pair in text.split(","))
    return [Sizes(count(batch), count(seq)) for batch, seq in pairs]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--models", type=model_names, help=f"some of {ALL}, or as for trivet-compare")
    add("--cells", dest="grid", type=grid_sizes, help="such as 1x32,4x128")
    add("--plot", type=plot_path, metavar="FILE", help="of the grid, as the CSV file is")
    args, rounds = parse_arguments(parser, SECTIONS)
    threads, sound = trivet.get_num_threads(), True
    print(PREFACE.format(threads=threads))
    for name in args.sections or SECTIONS:
        section = SECTIONS[name]
        models = args.models or model_names(section.models)
        grid = args.grid or grid_sizes(section.grid)
        plan = Plan(models, grid, rounds, threads, args.csv, args.plot)
        sound &= print_section(section.title, partial(section.report, plan))
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main())
