"""Measures vision networks against ONNX Runtime and OpenVINO, and prints the tables as Markdown."""

import argparse
import csv
import dataclasses
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import trivet
from baselines import WITH_DEFAULTS, StaticTrivet
from machine import Limits
from markdown_table import print_heading, print_row
from other_exports import exported
from rounds import BudgetedRounds
from sections import failures, parse_arguments, print_section, print_table
from trivet._compare.benchmark import Result, Rules
from trivet._compare.engines import Engine, OpenVino, Trivet
from trivet._compare.sweep import Configuration, Sizes, Sweep
from trivet._compare.tables import CSV_COLUMNS, csv_rows
from trivet._compare.worker import in_fresh_process


class Network(NamedTuple):
    model: str
    side: int | None = 224  # of its images, if its weights leave that open


MAIN = {
    "vgg11": Network("classic:vgg11", None),
    "vgg16": Network("classic:vgg16", None),
    "resnet18": Network("classic:resnet18"),
    "resnet50": Network("classic:resnet50"),
    "squeezenet1_0": Network("classic:squeezenet1_0"),
    "squeezenet1_1": Network("classic:squeezenet1_1"),
    "inception_v3": Network("classic:inception_v3", 299),
    "densenet121": Network("classic:densenet121"),
    "mobilenet": Network("classic:mobilenet"),
    "mobilenet_nhwc": Network("classic:mobilenet_nhwc"),
    "mobilenet_v2": Network("torchvision:mobilenet_v2"),
    "dqn": Network("classic:dqn", None),
    "dcgan": Network("classic:dcgan", None),
    "mlp": Network("classic:mlp", None),
}
OTHERS = {
    "efficientnet_b0": Network("torchvision:efficientnet_b0"),
    "mobilenet_v3_small": Network("torchvision:mobilenet_v3_small"),
    "mobilenet_v3_large": Network("torchvision:mobilenet_v3_large"),
    "shufflenet_v2": Network("torchvision:shufflenet_v2_x1_0"),
    "resnext50": Network("torchvision:resnext50_32x4d"),
}
NETWORKS = MAIN | OTHERS
# One of each family whose images may have any size.
RESIZABLE = ("resnet18", "resnet50", "squeezenet1_1", "inception_v3", "densenet121", "mobilenet_v2")
# The text models come after these.
ZOO = trivet.zoo.names()[: trivet.zoo.names().index("bert-base")]
PREFACE = """\
Float32; threads: {threads}.
Speed is the faster baseline's time over Trivet's, in the median round.

- All engines read one ONNX file of fixed sizes, with seeded random weights.
- "Trivet, static" is compiled for exact sizes, from a file that Trivet runs with symbolic ones.
- The machine's limits are measured in every round, each as the best of nine bursts."""


@dataclasses.dataclass(frozen=True)
class Plan:
    """What one section measures, and how."""

    names: Sequence[str]
    rounds: BudgetedRounds
    threads: int


def onnx_file(name: str, batch: int | None) -> Path:
    # The newer exporter writes a global pool as ReduceMean, around which ONNX Runtime has to leave
    # its blocked layout.
    return exported(NETWORKS[name].model, batch, dynamo=False)


def measure(
    plan: Plan,
    batch: int = 1,
    baselines: Sequence[type[Engine]] = WITH_DEFAULTS,
    target: str = "cpu",
    limits: Limits | None = None,
) -> Iterator[Configuration]:
    rules = Rules(
        baselines, dataclasses.replace(plan.rounds, beside=limits.measure if limits else None)
    )
    sweep = Sweep([Sizes(batch, 1)], rules, plan.threads, {"target": target}, onnx_file)
    return print_table(
        (config for name in plan.names for config in sweep.configurations(name)),
        baselines,
        limits,
    )


def measure_beside_limits(plan: Plan) -> Iterator[Configuration]:
    return measure(plan, limits=Limits(plan.threads))


def measure_on_one_thread(plan: Plan) -> Iterator[Configuration]:
    return measure(dataclasses.replace(plan, threads=1))


def measure_symbolic(plan: Plan) -> Iterator[Configuration]:
    rules = Rules([StaticTrivet], plan.rounds)

    def configurations() -> Iterator[Configuration]:
        for name in plan.names:
            side = NETWORKS[name].side
            sizes = Sizes(1, 1, {"height": side, "width": side} if side else {})
            sweep = Sweep([sizes], rules, plan.threads, file=lambda name, _: onnx_file(name, None))
            yield from sweep.configurations(name)

    return print_table(configurations(), rules.baselines)


def compile_seconds(source: str) -> float:
    start = time.perf_counter()
    trivet.compile(source)
    return time.perf_counter() - start


def time_compiles(plan: Plan) -> Iterator[Configuration]:
    print_heading("model", "first compile in a process, s")
    for name in plan.names:
        seconds = in_fresh_process(compile_seconds, f"zoo:{name}")
        print_row(f"zoo:{name}", f"{seconds:.1f}")
        yield Configuration(f"zoo:{name}", 1, None, [Result(Trivet, [seconds])])


class Section(NamedTuple):
    title: str
    measure: Callable[[Plan], Iterable[Configuration]]  # It prints them as a table.
    usual: Iterable[str]
    possible: Iterable[str] = NETWORKS


SECTIONS = {
    "batch1": Section("At batch 1", measure, MAIN),
    "batch8": Section("At batch 8", partial(measure, batch=8), MAIN),
    "thread": Section("On one thread", measure_on_one_thread, MAIN),
    # ONNX Runtime has no switch that holds it to AVX2.
    "avx2": Section(
        "Held to AVX2", partial(measure, baselines=[OpenVino], target="cpu:avx2"), MAIN
    ),
    "others": Section("Other networks", measure, OTHERS),
    # Measuring them takes seconds a round, so it is done for few networks.
    "limits": Section("Beside the machine's limits", measure_beside_limits, ["resnet50"]),
    "symbolic": Section("Symbolic batch, height and width", measure_symbolic, RESIZABLE),
    "compile": Section("Compile time", time_compiles, ZOO, ZOO),
}


def report(section: str, plan: Plan, path: Path) -> list[str]:
    """Each configuration is added to the CSV file at once, so that several runs can fill one."""
    faults = []
    with path.open("a", newline="", buffering=1, encoding="utf-8") as file:
        rows = csv.writer(file, lineterminator="\n")
        if file.tell() == 0:
            rows.writerow(["section", *CSV_COLUMNS])
        for config in SECTIONS[section].measure(plan):
            rows.writerows([section, *row] for row in csv_rows(config))
            faults += failures([config])
    return faults


def network_names(text: str) -> list[str]:
    known = dict.fromkeys([*NETWORKS, *ZOO])
    if unknown := [name for name in text.split(",") if name not in known]:
        raise argparse.ArgumentTypeError(f"choose from {', '.join(known)}, not {unknown[0]}")
    return text.split(",")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=network_names, help="such as vgg16,resnet18")
    args, rounds = parse_arguments(parser, SECTIONS)
    threads, sound = trivet.get_num_threads(), True
    print(PREFACE.format(threads=threads))
    for key in args.sections or SECTIONS:
        section = SECTIONS[key]
        if names := [name for name in args.models or section.usual if name in section.possible]:
            plan = Plan(names, rounds, threads)
            sound &= print_section(section.title, partial(report, key, plan, args.csv))
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main())
