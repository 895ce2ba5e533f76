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
from trivet._compare.answers import Criterion, disagreement, relative_error
from trivet._compare.engines import Engine, Inputs, Outputs, Setup, Trivet
from trivet._compare.timing import Rounds, median_ratio, time_turn
from trivet._compare.worker import Worker, WorkerError

T = TypeVar("T")

TIMEOUT = 900


@dataclass(frozen=True)
class Result:
    """One engine's figures for one case, or the reason why it has none."""

    engine: type[Engine]
    times: Sequence[float] = ()  # seconds per run, round by round
    memory: float = math.nan  # its process's peak during the case, in MiB
    speedup: float = math.nan  # its time over Trivet's
    failure: str = ""
    error: float = math.nan  # relative to the float answer, where engines quantise

    @property
    def latency(self) -> float:
        return statistics.median(self.times) if self.times else math.nan


@dataclass(frozen=True)
class Rules:
    """How a benchmark is run."""

    baselines: Sequence[type[Engine]]
    rounds: Rounds
    criterion: Criterion = disagreement
    timeout: int = TIMEOUT  # seconds for an engine to load, to answer, or to take a turn


def any_quantises(precision: str | None, baselines: Sequence[type[Engine]] = ()) -> bool:
    """Whether Trivet at this precision, or a baseline, quantises the model that it is given."""
    return precision in ("int8", "int4") or any(baseline.quantises for baseline in baselines)


class Benchmark:
    """Trivet and its baselines on one model, which each loads once for all cases."""

    def __init__(self, setup: Setup, rules: Rules) -> None:
        self._rules = rules
        self.quantises = any_quantises(setup.options.get("precision"), rules.baselines)
        engines: list[type[Engine]] = [Trivet, *rules.baselines]
        self._contenders = [_Contender(engine, setup, rules.timeout) for engine in engines]

    def __enter__(self) -> "Benchmark":
        return self

    def __exit__(self, *details: object) -> None:
        for contender in self._contenders:
            contender.close()

    def save_artifact(self, path: Path) -> None:
        """Writes what Trivet has compiled, or raises the WorkerError that says why it cannot."""
        self._load()
        self._contenders[0].save(path)

    def run(self, inputs: Inputs, criterion: Criterion | None = None) -> list[Result]:
        """The results of one case, Trivet's first. An engine that answers wrongly is not timed."""
        self._load()
        self._check_answers(inputs, criterion or self._rules.criterion)
        rounds = self._rules.rounds
        rounds.play([partial(contender.take_turn, rounds.turn) for contender in self._contenders])
        return [contender.result(self._contenders[0].times) for contender in self._contenders]

    def _load(self) -> None:
        """The engines load side by side, since nothing is timed yet."""
        for contender in [contender for contender in self._contenders if contender.begin_loading()]:
            contender.finish_loading()

    def _check_answers(self, inputs: Inputs, criterion: Criterion) -> None:
        answers = {contender.engine: contender.answer(inputs) for contender in self._contenders}
        given = {engine: answer for engine, answer in answers.items() if answer is not None}
        faults = wrong_answers(given, criterion)
        right = {engine: answer for engine, answer in given.items() if engine not in faults}
        exact = [x for engine, x in right.items() if engine is not Trivet and not engine.quantises]
        for contender in self._contenders:
            if contender.engine in faults:
                contender.fail(faults[contender.engine])
            elif self.quantises and exact and len(right.get(contender.engine, ())) == len(exact[0]):
                contender.error = relative_error(right[contender.engine], exact[0])


def wrong_answers(
    answers: Mapping[type[Engine], Outputs], criterion: Criterion
) -> dict[type[Engine], str]:
    """The judge is the baseline that most engines agree with, and among equals the first."""
    if len(answers) < 2:
        return dict.fromkeys(answers, "no other engine has run, so its answer cannot be checked")
    verdicts = [
        {
            engine: f"it disagrees with {judge.title}: {fault}"
            for engine, answer in answers.items()
            if (fault := criterion(answer, answers[judge]))
        }
        for judge in answers
        if judge is not Trivet
    ]
    return min(verdicts, key=len)


class _Contender:
    """One engine, seen from outside its process. After a failure, the next case starts it anew."""

    def __init__(self, engine: type[Engine], setup: Setup, timeout: int) -> None:
        self.engine = engine
        self.times: list[float] = []
        self.failure = ""
        self.error = math.nan
        self._start = partial(Worker, _Runner(engine, setup), timeout)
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
        with progress.step(f"loading {self.engine.title}"):
            self._attempt(Worker.finish)
        self._loads = not self.failure

    def save(self, path: Path) -> None:
        self._call(_Runner.save, path)
        if self.failure:
            raise WorkerError(self.failure)

    def answer(self, inputs: Inputs) -> Outputs | None:
        """Begins a case."""
        self.times, self.error = [], math.nan
        with progress.step(f"preparing {self.engine.title}"):
            return self._call(_Runner.answer, inputs)

    def take_turn(self, seconds: float) -> None:
        if latency := self._call(_Runner.take_turn, seconds):
            self.times.append(latency)

    def result(self, trivets_times: Sequence[float]) -> Result:
        if memory := self._call(_Runner.peak_mib):
            speedup = median_ratio(self.times, trivets_times)
            return Result(self.engine, self.times, memory, speedup, error=self.error)
        return Result(self.engine, failure=self.failure)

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

    kind: type[Engine]
    setup: Setup

    def load(self) -> None:
        self.engine = self.kind(self.setup)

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
