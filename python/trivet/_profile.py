"""What `Model.profile` finds."""

import os
from dataclasses import dataclass

from trivet import _core


@dataclass(frozen=True)
class MachineLimits:
    """What no kernel can beat on this machine, as measured on all of the pool's threads.

    On a GPU nothing is measured, and all of these are 0.
    """

    threads: int
    gflops: float
    """The peak of float32 multiply-adds in the widest registers, in GFLOP/s."""
    tile_gflops: float
    """The same for a microkernel that loads its operands from L1."""
    gbps: float
    """The bandwidth of reads from memory, in GB/s."""
    integer_gflops: float
    """The peak of exact multiply-adds of 8-bit integers, to which an `integer_gemm` is held."""


@dataclass(frozen=True)
class ProfileRow:
    """The work that one run does in a kernel, or in one launch of it."""

    kernel: str
    sources: tuple[str, ...]
    """The source nodes whose work it does, such as `node "fc2" (Gemm)`."""
    calls: int
    flops: int
    """A multiply-add counts as two, and any other operation as one. Winograd's method counts the
    multiplications that it really does, but a layer that skips zeros counts what it skips."""
    bytes: int
    """The size of the values read and written. Each counts once per call."""
    time: float
    """The seconds that it takes in one run."""
    share: float
    """Its part of the time in all kernels, from 0 to 1."""
    gflops: float
    gbps: float
    memory_bound: bool
    """Whether, at the machine's limits, its bytes would outlast its arithmetic."""
    limit_share: float
    """The part that it reaches of the limit that binds. Data in a cache can take it past 1."""


class Profile:
    """Where a model's time goes. It prints as a table.

    Attributes:
        kernels: A `ProfileRow` for each kernel, which sums its launches, the heaviest first.
        launches: A row for each launch that ran, in order. One inside a loop sums its calls.
        runs: How many runs were timed. A launch's time is its median over them.
        time: The seconds of the median run, with all that lies between its kernels.
        limits: The `MachineLimits`, measured just after the runs.
    """

    def __init__(self, found: _core.Profile) -> None:
        self._found = found
        self.kernels = [ProfileRow(*row) for row in found.kernels()]
        self.launches = [ProfileRow(*row) for row in found.launches()]
        self.runs = found.runs
        self.time = found.time
        self.limits = MachineLimits(*found.limits())

    def save_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes the median run as a trace, for ui.perfetto.dev or chrome://tracing."""
        self._found.save_trace(os.fspath(path))

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Writes one self-contained page, with a roofline plot and a sortable table."""
        self._found.save_html(os.fspath(path))

    def __repr__(self) -> str:
        return self._found.table()
