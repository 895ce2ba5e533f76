"""Times engines against each other. Each has its own process, and is stopped between its turns."""

import ctypes
import gc
import math
import re
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from trivet._compare import progress
from trivet._compare.answers import Criterion, disagreement
from trivet._compare.engines import ENGINES, Inputs, Outputs, Setup, Trivet
from trivet._compare.timing import Rounds, median_ratio, time_turn
from trivet._compare.worker import Worker, WorkerError

T = TypeVar("T")

TIMEOUT = 900


@dataclass(frozen=True)
class Result:
    """One engine's figures for one case, or the reason why it has none."""

    engine: str
    times: Sequence[float] = ()  # seconds per run, round by round
    memory: float = math.nan  # its process's peak during the case, in MiB
    speedup: float = math.nan  # its time over Trivet's
    failure: str = ""

    @property
    def latency(self) -> float:
        return statistics.median(self.times) if self.times else math.nan


@dataclass(frozen=True)
class Rules:
    """How a race is run. `beside` gets a turn in every round, to measure the machine itself."""

    peers: Sequence[str]
    rounds: Rounds
    criterion: Criterion = disagreement
    timeout: int = TIMEOUT  # seconds for an engine to load, to answer, or to take a turn
    beside: Callable[[], None] | None = None


class Race:
    """Trivet and its peers on one model, which each loads once for all cases."""

    def __init__(self, setup: Setup, rules: Rules) -> None:
        self._rules = rules
        self._lanes = [_Lane(name, setup, rules.timeout) for name in ("trivet", *rules.peers)]

    def __enter__(self) -> "Race":
        return self

    def __exit__(self, *details: object) -> None:
        for lane in self._lanes:
            lane.close()

    def save_artifact(self, path: Path) -> None:
        """Writes what Trivet has compiled, or raises the WorkerError that says why it cannot."""
        self._load()
        self._lanes[0].save(path)

    def run(self, inputs: Inputs) -> list[Result]:
        """The results of one case, Trivet's first. An engine that answers wrongly is not timed."""
        self._load()
        self._check_answers(inputs)
        turns: list[Callable[[], None]] = [
            partial(lane.take_turn, self._rules.rounds.turn) for lane in self._lanes
        ]
        if self._rules.beside:
            turns.insert(0, self._rules.beside)
        self._rules.rounds.play(turns, lambda turn: turn())
        return [lane.result(self._lanes[0].times) for lane in self._lanes]

    def _load(self) -> None:
        """The engines load side by side, since nothing is timed yet."""
        for lane in [lane for lane in self._lanes if lane.begin_loading()]:
            lane.finish_loading()

    def _check_answers(self, inputs: Inputs) -> None:
        answers = {lane.name: lane.answer(inputs) for lane in self._lanes}
        given = {name: answer for name, answer in answers.items() if answer is not None}
        faults = wrong_answers(given, self._rules.criterion)
        for lane in self._lanes:
            if lane.name in faults:
                lane.fail(faults[lane.name])


def wrong_answers(answers: Mapping[str, Outputs], criterion: Criterion) -> dict[str, str]:
    """The judge is the peer that most engines agree with, and among equals the first."""
    if len(answers) < 2:
        return dict.fromkeys(answers, "no other engine has run, so its answer cannot be checked")
    verdicts = [
        {
            name: f"it disagrees with {ENGINES[judge].title}: {fault}"
            for name, answer in answers.items()
            if (fault := criterion(answer, answers[judge]))
        }
        for judge in answers
        if judge != "trivet"
    ]
    return min(verdicts, key=len)


class _Lane:
    """One engine, seen from outside its process. After a failure, the next case starts it anew."""

    def __init__(self, name: str, setup: Setup, timeout: int) -> None:
        self.name = name
        self.times: list[float] = []
        self.failure = ""
        self._start = partial(Worker, _Runner(name, setup), timeout)
        self._worker: Worker | None = None
        self._loads = True

    def begin_loading(self) -> bool:
        """Returns whether there is a need to."""
        if self._worker or not self._loads:
            return False
        self.failure, self._worker = "", self._start()
        self._worker.begin(_Runner.load)
        return True

    def finish_loading(self) -> None:
        with progress.step(f"loading {ENGINES[self.name].title}"):
            self._attempt(Worker.finish)
        self._loads = not self.failure

    def save(self, path: Path) -> None:
        self._call(_Runner.save, path)
        if self.failure:
            raise WorkerError(self.failure)

    def answer(self, inputs: Inputs) -> Outputs | None:
        """Begins a case."""
        self.times = []
        with progress.step(f"preparing {ENGINES[self.name].title}"):
            return self._call(_Runner.answer, inputs)

    def take_turn(self, seconds: float) -> None:
        if latency := self._call(_Runner.take_turn, seconds):
            self.times.append(latency)

    def result(self, trivets_times: Sequence[float]) -> Result:
        if memory := self._call(_Runner.peak_mib):
            return Result(self.name, self.times, memory, median_ratio(self.times, trivets_times))
        return Result(self.name, failure=self.failure)

    def fail(self, reason: str) -> None:
        self.times, self.failure = [], reason
        self.close()

    def close(self) -> None:
        if self._worker:
            self._worker.close()
            self._worker = None

    def _call(self, method: Callable[..., T], *args: Any) -> T | None:
        return self._attempt(lambda worker: worker.call(method, *args))

    def _attempt(self, work: Callable[[Worker], T]) -> T | None:
        if not self._worker:
            return None
        try:
            return work(self._worker)
        except WorkerError as error:
            self.fail(str(error))
            return None


@dataclass
class _Runner:
    """One engine, inside its process."""

    name: str
    setup: Setup

    def load(self) -> None:
        self.engine = ENGINES[self.name](self.setup)

    def save(self, path: Path) -> None:
        cast(Trivet, self.engine).model.save(path)

    def answer(self, inputs: Inputs) -> Outputs:
        self.inputs = inputs
        self.engine.begin_case(inputs)
        outputs = self.engine.run(inputs)  # Some engines compile, or pack weights, only now.
        _forget_peak()
        return [np.asarray(output) for output in outputs]

    def take_turn(self, seconds: float) -> float:
        return time_turn(partial(self.engine.run, self.inputs), seconds)

    def peak_mib(self) -> float:
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _forget_peak() -> None:
    """Gives free memory back to the system, and has it count the peak from here on."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # Only glibc has it.
        trim(0)
    Path("/proc/self/clear_refs").write_text("5")
