"""Rounds for the project's benchmarks, which have many configurations to get through."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from trivet._compare.timing import Rounds, Turn, time_turn

FEWEST_ROUNDS = 5


@dataclass(frozen=True)
class BudgetedRounds(Rounds):
    """There are `count` rounds, or as few as FEWEST_ROUNDS once they have taken `seconds`."""

    seconds: float = math.inf
    beside: Turn | None = None  # It gets a turn in every round, to measure the machine itself.

    def play(self, turns: Sequence[Turn]) -> None:
        super().play([self.beside, *turns] if self.beside else turns)

    def numbers(self) -> Iterator[int]:
        end = time.monotonic() + self.seconds
        for number in super().numbers():
            if number >= FEWEST_ROUNDS and time.monotonic() > end:
                return
            yield number

    def measure(self, *runs: Callable[[], object]) -> list[list[float]]:
        """The times of each run in this process, round by round. All have run before."""
        times: list[list[float]] = [[] for _ in runs]

        def take_turn(i: int) -> None:
            times[i].append(time_turn(runs[i], self.turn))

        self.play([partial(take_turn, i) for i in range(len(runs))])
        return times
