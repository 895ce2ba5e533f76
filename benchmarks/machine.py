"""The machine's limits, measured in a benchmark's rounds, since they drift as its speeds do."""

import json
import statistics
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

# Per second: the FMA peak, a bare microkernel's rate, reads from memory, and the int8 peak.
Limit = Literal["flops", "tile_flops", "bytes", "integer_flops"]


@dataclass
class Limits:
    threads: int
    _rounds: list[dict[Limit, float]] = field(default_factory=list)

    def measure(self) -> None:
        self._rounds.append(json.loads(subprocess.check_output(["roofline", str(self.threads)])))

    def share(self, limit: Limit, work: int, times: Sequence[float]) -> float:
        """The median share of a limit that `work` reached in `times`, those of the last rounds."""
        beside = zip(reversed(times), reversed(self._rounds), strict=False)
        return statistics.median(work / time / limits[limit] for time, limits in beside)

    def median(self, limit: Limit) -> float:
        return statistics.median(limits[limit] for limits in self._rounds)


@contextmanager
def bandwidth_probe(threads: int, size: int) -> Iterator[Callable[[], float]]:
    """Each call gives the rate that plain loops keep up over `size` bytes. It takes a moment."""
    command = ["roofline", str(threads), str(size)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as it:

        def measure() -> float:
            assert it.stdin is not None
            assert it.stdout is not None
            print(file=it.stdin, flush=True)
            return float(it.stdout.readline())

        yield measure
