"""Measures one size of each model in full: speed, start-up and memory."""

import argparse
import dataclasses
import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import trivet
from machine import Limit, Limits
from rounds import BudgetedRounds
from trivet._compare.benchmark import Rules
from trivet._compare.engines import Engine, Inputs, OnnxRuntime, OpenVino, PyTorch, Setup, Trivet
from trivet._compare.exports import model_file
from trivet._compare.sweep import Sizes, Sweep
from trivet._compare.tables import table
from trivet._compare.timing import Rounds, median_ratio
from trivet._compare.worker import in_fresh_process

SIZES = Sizes(batch=1, seq=128)
START_ROUNDS = Rounds(9)


def report_speed(setup: Setup, cost: dict[str, int]) -> None:
    limits = Limits(setup.threads)
    rules = Rules([OnnxRuntime, OpenVino, PyTorch], BudgetedRounds(beside=limits.measure))
    (config,) = Sweep([SIZES], rules, setup.threads).configurations(setup.model)
    print(table(config))
    if any(result.failure for result in config.results):
        sys.exit("an engine has failed")

    def print_share(work: int, unit: str, limit: Limit, what: str) -> None:
        ours = config.results[0]
        rate, share = work / ours.latency, limits.share(limit, work, ours.times)
        print(f"  {rate / 1e9:.1f} {unit}: {share:.0%} of {what}, {limits.median(limit) / 1e9:.1f}")

    print_share(cost["flops"], "GFLOP/s", "flops", "the FMA peak")
    print_share(cost["flops"], "GFLOP/s", "tile_flops", "a bare microkernel's rate")
    print_share(cost["weight_bytes"], "GB/s of weights", "bytes", "the memory's rate")


def first_answer(engine: type[Engine], setup: Setup, inputs: Inputs) -> float:
    """Seconds from a file to its first answer, in a process that has only imported the engine."""
    importlib.import_module(engine.name)
    start = time.perf_counter()
    loaded = engine(setup)
    loaded.run(inputs)
    return time.perf_counter() - start


def report_start(
    what: str, ours: Setup, baseline: type[Engine], theirs: Setup, inputs: Inputs
) -> None:
    setups: dict[type[Engine], Setup] = {Trivet: ours, baseline: theirs}
    times: dict[type[Engine], list[float]] = {engine: [] for engine in setups}

    def start(engine: type[Engine]) -> None:
        times[engine].append(in_fresh_process(first_answer, engine, setups[engine], inputs))

    START_ROUNDS.play([partial(start, engine) for engine in setups])
    print(
        f"  {what} and first answer: {statistics.median(times[Trivet]):.3f} s, "
        f"{median_ratio(times[Trivet], times[baseline]):.2f}x "
        f"{baseline.title}'s {statistics.median(times[baseline]):.3f} s"
    )


def peak_bytes(command: Sequence[Any]) -> int:
    """Linux counts from this process's own peak, so the heavy work is all done in others."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return usage.ru_maxrss * 1024


def report_memory(setup: Setup, inputs: Inputs, cost: dict[str, int]) -> None:
    file = setup.path.with_suffix(".npz")
    np.savez(file, allow_pickle=False, **inputs)
    command = ["trivet", "run", setup.path, "-i", file, "--threads", str(setup.threads)]
    peak = statistics.median(peak_bytes(command) for _ in range(START_ROUNDS.count)) / 1e6
    weights, arena = cost["weight_bytes"] / 1e6, cost["arena_bytes"] / 1e6
    print(
        f"  peak memory of `trivet run`: {peak:.1f} MB = weights {weights:.1f} + arena {arena:.1f}"
        f" + {peak - weights - arena:.1f}"
    )


def save_artifact(setup: Setup, artifact: Path) -> None:
    Trivet(setup).model.save(artifact)


def report_model(name: str, folder: Path) -> None:
    source = Setup(name, model_file(name, SIZES.batch), trivet.get_num_threads())
    artifact = dataclasses.replace(source, path=folder / "model.trivet")
    in_fresh_process(save_artifact, source, artifact.path)
    model = trivet.load(artifact.path)
    dims = SIZES.for_model(model)
    inputs, cost = model.sample_inputs(dims), model._cost(dims)
    report_speed(source, cost)
    report_start("compile", source, OpenVino, source, inputs)
    report_start("load", artifact, OnnxRuntime, source, inputs)
    report_memory(artifact, inputs, cost)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", metavar="MODEL", nargs="+", help="hf:NAME or torchvision:NAME")
    names = parser.parse_args().models
    print(f"Threads: {trivet.get_num_threads()}.", end="\n\n")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            report_model(name, Path(folder))
        print(flush=True)


if __name__ == "__main__":
    main()
