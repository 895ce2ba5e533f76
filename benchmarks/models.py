"""Times published models of many kinds beside ONNX Runtime, and prints a Markdown table."""

import argparse
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import trivet
from baselines import TrivetVm
from markdown_table import print_heading, print_row
from published import MODELS
from trivet._compare.benchmark import Benchmark, Result, Rules
from trivet._compare.engines import OnnxRuntime, Setup
from trivet._compare.sweep import Sizes, Sweep
from trivet._compare.timing import Rounds
from trivet._compare.worker import WorkerError, in_fresh_process

COLUMNS = ("model", "sizes", "Trivet, ms", "ONNX Runtime, ms", "speed", "compile, s", "executor")
EXECUTORS = "executors"
ROUNDS = Rounds(20)


def compile_once(setup: Setup) -> tuple[float, str]:
    """Returns the seconds that it takes, and the executor that the model gets."""
    start = time.perf_counter()
    model = trivet.compile(setup.path)
    seconds = time.perf_counter() - start
    with tempfile.TemporaryDirectory() as folder:
        artifact = Path(folder) / "model.trivet"
        model.save(artifact)
        try:
            trivet.load(artifact, executor="graph")
        except trivet.Error:
            return seconds, "VM"
    return seconds, "graph"


def finishers(results: Sequence[Result]) -> Sequence[Result]:
    for result in results:
        if result.failure:
            raise WorkerError(f"{result.engine.title}: {result.failure}")
    return results


def report_model(name: str) -> None:
    model = MODELS[name]
    seconds, executor = in_fresh_process(compile_once, model.setup())
    with Benchmark(model.setup(), Rules([OnnxRuntime], ROUNDS, model.criterion)) as benchmark:
        ours, theirs = finishers(benchmark.run(model.inputs(model.sizes[0])))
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
    sweep = Sweep([Sizes(batch=1, seq=1)], Rules([TrivetVm], ROUNDS), trivet.get_num_threads())
    (config,) = sweep.configurations("hf:microsoft/resnet-50")
    graph, vm = finishers(config.results)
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
    print_heading(*COLUMNS)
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
