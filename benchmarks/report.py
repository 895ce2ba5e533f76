"""Measures what the README claims: speed, share of the machine's limits, start-up and memory."""

import argparse
import dataclasses
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import trivet
from trivet._compare.cases import Sizes, prepare, title
from trivet._compare.engines import ENGINES, PEERS, Case
from trivet._compare.race import median_ratio, race, turns
from trivet._compare.tables import table
from trivet._compare.worker import in_fresh_process

SIZES = Sizes(batch=1, seq=128)
START_ROUNDS = 9


def compile_artifact(case: Case, artifact: Path) -> dict[str, int]:
    """Returns the model's FLOPs, arena bytes and weight bytes."""
    trivet.set_num_threads(case.threads)
    model = trivet.compile(case.path)
    model.save(artifact)
    return model._cost(SIZES.for_model(model))


def measure_limits(threads: int) -> dict[str, float]:
    limits: dict[str, float] = json.loads(subprocess.check_output(["limits", str(threads)]))
    return limits


def report_speed(case: Case, cost: dict[str, int]) -> None:
    before = measure_limits(case.threads)
    results = race(case, PEERS)
    after = measure_limits(case.threads)
    print(table(title(case), results))
    if any(result.failure for result in results):
        sys.exit("an engine has failed")
    for amount, unit, key, what in (
        (cost["flops"], "GFLOP/s", "flops", "the FMA peak"),
        (cost["flops"], "GFLOP/s", "tile_flops", "a bare tile's rate"),
        (cost["weight_bytes"], "GB/s of weights", "bytes", "the memory's rate"),
    ):
        rate, limit = amount / results[0].latency, max(before[key], after[key])
        print(f"  {rate / 1e9:.1f} {unit}: {rate / limit:.0%} of {what}, {limit / 1e9:.1f}")


def first_answer(engine: str, case: Case) -> float:
    """Seconds from a file to its first answer, in a process that has only imported the engine."""
    importlib.import_module(engine)
    start = time.perf_counter()
    run = ENGINES[engine](case)
    run()
    return time.perf_counter() - start


def report_start(what: str, ours: Case, peer: str, theirs: Case) -> None:
    cases = {"trivet": ours, peer: theirs}
    times: dict[str, list[float]] = {engine: [] for engine in cases}
    for engine in turns(list(cases), START_ROUNDS):
        times[engine].append(in_fresh_process(first_answer, engine, cases[engine]))
    print(
        f"  {what} and first answer: {statistics.median(times['trivet']):.3f} s, "
        f"{median_ratio(times['trivet'], times[peer]):.2f}x "
        f"{peer}'s {statistics.median(times[peer]):.3f} s"
    )


def peak_bytes(command: Sequence[Any]) -> int:
    """Linux counts from this process's own peak, so the heavy work is all done in others."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return usage.ru_maxrss * 1024


def report_memory(case: Case, cost: dict[str, int]) -> None:
    inputs = case.path.with_suffix(".npz")
    np.savez(inputs, allow_pickle=False, **case.inputs)
    command = ["trivet", "run", case.path, "-i", inputs, "--threads", str(case.threads)]
    peak = statistics.median(peak_bytes(command) for _ in range(START_ROUNDS)) / 1e6
    weights, arena = cost["weight_bytes"] / 1e6, cost["arena_bytes"] / 1e6
    print(
        f"  peak memory of `trivet run`: {peak:.1f} MB = weights {weights:.1f} + arena {arena:.1f}"
        f" + {peak - weights - arena:.1f} (the aim is at most 30)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", metavar="MODEL", nargs="+", help="hf:NAME or torchvision:NAME")
    for model in parser.parse_args().models:
        source = prepare(model, SIZES, trivet.get_num_threads())
        with tempfile.TemporaryDirectory() as folder:
            artifact = dataclasses.replace(source, path=Path(folder) / "model.trivet")
            cost = in_fresh_process(compile_artifact, source, artifact.path)
            report_speed(source, cost)
            report_start("compile", source, "openvino", source)
            report_start("load", artifact, "onnxruntime", source)
            report_memory(artifact, cost)
        print(flush=True)


if __name__ == "__main__":
    main()
