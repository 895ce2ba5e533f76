"""Races published models of many kinds against ONNX Runtime, and prints a Markdown table."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import trivet
from published import MODELS
from trivet._compare.cases import Sizes, prepare
from trivet._compare.engines import Case
from trivet._compare.race import Result, race
from trivet._compare.worker import WorkerError, in_fresh_process

COLUMNS = ("model", "sizes", "Trivet, ms", "ONNX Runtime, ms", "speed", "compile, s", "executor")
EXECUTORS = "executors"
ROUNDS = 20


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def compile_once(case: Case) -> tuple[float, str]:
    """Returns the seconds that it takes, and the executor that the model gets."""
    start = time.perf_counter()
    model = trivet.compile(case.path)
    seconds = time.perf_counter() - start
    with tempfile.TemporaryDirectory() as folder:
        artifact = Path(folder) / "model.trivet"
        model.save(artifact)
        try:
            trivet.load(artifact, executor="graph")
        except trivet.Error:
            return seconds, "VM"
    return seconds, "graph"


def finishers(results: list[Result]) -> list[Result]:
    for result in results:
        if result.failure:
            raise WorkerError(f"{result.engine}: {result.failure}")
    return results


def report_model(name: str) -> None:
    model = MODELS[name]
    case = model.case(model.sizes[0])
    seconds, executor = in_fresh_process(compile_once, case)
    ours, theirs = finishers(race(case, ["onnxruntime"], ROUNDS, model.criterion))
    print_row(
        name,
        ", ".join(f"{size} {value}" for size, value in model.sizes[0].items()),
        f"{ours.latency * 1e3:.1f}",
        f"{theirs.latency * 1e3:.1f}",
        f"{theirs.speedup:.2f}x",
        f"{seconds:.1f}",
        executor,
    )


def report_executors() -> None:
    case = prepare("hf:microsoft/resnet-50", Sizes(batch=1, seq=1), trivet.get_num_threads())
    graph, vm = finishers(race(case, ["trivet-vm"], ROUNDS))
    print(
        f"\nResNet-50 takes {graph.latency * 1e3:.1f} ms on the graph executor and "
        f"{vm.latency * 1e3:.1f} ms on the VM: {vm.speedup - 1:+.1%} in the median round."
    )


def main() -> int:
    known = [*MODELS, EXECUTORS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", metavar="NAME", nargs="*", help=f"some of {', '.join(known)}")
    names = parser.parse_args().names or known
    if unknown := set(names) - set(known):
        parser.error(f"choose from {', '.join(known)}, not {', '.join(sorted(unknown))}")

    print(f"Threads: {trivet.get_num_threads()}. Speed is ONNX Runtime's time over Trivet's.\n")
    print_row(*COLUMNS)
    print_row(*("---" for _ in COLUMNS))
    status = 0
    for name in sorted(names, key=known.index):
        try:
            report_executors() if name == EXECUTORS else report_model(name)
        except WorkerError as error:
            print(f"{name}: {error}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
