"""Times engines against each other on a machine whose speed drifts.

Each engine has its own process. They take turns in short slices, while the others are stopped, and
a speed is the median of each round's ratio.
"""

import math
import re
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from trivet._compare.answers import Criterion, disagreement
from trivet._compare.engines import ENGINES, Case
from trivet._compare.worker import Worker, WorkerError

T = TypeVar("T")

ROUNDS = 15
SLICE_SECONDS = 0.25


@dataclass(frozen=True)
class Result:
    """One engine's figures, or the reason why it has none."""

    engine: str
    latency: float = math.nan  # seconds
    memory: float = math.nan  # its process's peak, in MiB
    speedup: float = math.nan  # its time over Trivet's
    failure: str = ""


class Slice(NamedTuple):
    latency: float
    memory: float


def race(
    case: Case, peers: Sequence[str], rounds: int = ROUNDS, criterion: Criterion = disagreement
) -> list[Result]:
    """The results of Trivet and its peers. An engine that answers wrongly is not timed."""
    engines = ["trivet", *peers]
    failures: dict[str, str] = {}
    with ExitStack() as stack:
        workers = {name: stack.enter_context(Worker(_compete, name, case)) for name in engines}

        def step(names: Sequence[str]) -> Iterator[tuple[str, Any]]:
            """Gives a turn to each of those that have not failed."""
            for name in names:
                if name not in failures:
                    try:
                        yield name, next(workers[name])
                    except WorkerError as error:
                        failures[name] = str(error)

        failures.update(_wrong_answers(dict(step(engines)), criterion))
        slices: dict[str, list[Slice]] = {name: [] for name in engines}
        for name, timed in step(turns(engines, rounds)):
            slices[name].append(timed)

    latencies = {name: [timed.latency for timed in slices[name]] for name in engines}
    return [
        Result(name, failure=failures[name])
        if name in failures
        else Result(
            name,
            latency=statistics.median(latencies[name]),
            memory=slices[name][-1].memory,
            speedup=median_ratio(latencies[name], latencies["trivet"]),
        )
        for name in engines
    ]


def turns(players: Sequence[T], rounds: int) -> list[T]:
    """The order is reversed each round, so that a drift in speed favours nobody."""
    return [player for n in range(rounds) for player in (players[::-1] if n % 2 else players)]


def median_ratio(times: Sequence[float], others: Sequence[float]) -> float:
    """The median of each round's ratio, or NaN if either side dropped out."""
    if len(times) != len(others):
        return math.nan
    return statistics.median(time / other for time, other in zip(times, others, strict=True))


def _wrong_answers(answers: dict[str, Any], criterion: Criterion) -> dict[str, str]:
    """The first peer that gave an answer judges the other engines."""
    judge = next((name for name in answers if name != "trivet"), None)
    if judge is None:
        return dict.fromkeys(answers, "no peer has run, so its answer cannot be checked")
    faults = {name: criterion(answer, answers[judge]) for name, answer in answers.items()}
    return {name: f"it disagrees with {judge}: {fault}" for name, fault in faults.items() if fault}


def _compete(engine: str, case: Case) -> Iterator[Any]:
    """Yields the engine's answer, and then a Slice for every turn."""
    run = ENGINES[engine](case)
    yield [np.asarray(output) for output in run()]
    while True:
        times: list[float] = []
        end = time.perf_counter() + SLICE_SECONDS
        while (start := time.perf_counter()) < end or not times:
            run()
            times.append(time.perf_counter() - start)
        yield Slice(statistics.median(times), _peak_mib())


def _peak_mib() -> float:
    # Unlike getrusage's figure, this one leaves out what the parent had before the exec.
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
