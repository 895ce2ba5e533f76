"""Timing on a machine whose speed drifts: in short turns, compared round by round."""

import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from trivet._compare import progress

T = TypeVar("T")

FEWEST_ROUNDS = 5


@dataclass(frozen=True)
class Rounds:
    """There are `count` rounds, or as few as FEWEST_ROUNDS once they have taken `seconds`."""

    count: int = 15
    seconds: float = math.inf
    turn: float = 0.25  # seconds

    def play(self, players: Sequence[T], turn: Callable[[T], object]) -> None:
        """The order is reversed each round, so that a drift in speed favours nobody."""
        for number in self._numbers():
            with progress.step(f"round {number + 1} of {self.count}"):
                for player in players[::-1] if number % 2 else players:
                    turn(player)

    def measure(self, *runs: Callable[[], object]) -> list[list[float]]:
        """The times of each run in this process, round by round. All have run before."""
        times: list[list[float]] = [[] for _ in runs]
        self.play(range(len(runs)), lambda i: times[i].append(time_turn(runs[i], self.turn)))
        return times

    def _numbers(self) -> Iterator[int]:
        end = time.monotonic() + self.seconds
        for number in range(self.count):
            if number >= FEWEST_ROUNDS and time.monotonic() > end:
                return
            yield number


def time_turn(run: Callable[[], object], seconds: float) -> float:
    """The median seconds of as many runs as fill a turn."""
    times: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or not times:
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def median_ratio(times: Sequence[float], others: Sequence[float]) -> float:
    """The median of each round's ratio, or NaN if either side dropped out."""
    if not times or len(times) != len(others):
        return math.nan
    return statistics.median(time / other for time, other in zip(times, others, strict=True))
