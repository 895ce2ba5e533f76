"""Timing on a machine whose speed drifts: in short turns, compared round by round."""

import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from trivet._compare import progress

Turn = Callable[[], object]


@dataclass(frozen=True)
class Rounds:
    count: int = 15
    turn: float = 0.25  # seconds

    def play(self, turns: Sequence[Turn]) -> None:
        """The order is reversed each round, so that a drift in speed favours nobody."""
        for number in self.numbers():
            with progress.step(f"round {number + 1} of {self.count}"):
                for take_turn in turns[::-1] if number % 2 else turns:
                    take_turn()

    def numbers(self) -> Iterator[int]:
        yield from range(self.count)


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
