"""The part of a node that one of Ray's actors has, under Ray Data and Ray Serve alike."""

import math
import os
from dataclasses import dataclass
from numbers import Real

from trivet._core import set_num_threads
from trivet._errors import InputError
from trivet._model import Model


@dataclass(frozen=True)
class Share:
    num_cpus: float
    num_gpus: float | None
    device: str | None = None

    def __post_init__(self) -> None:
        for keyword, share in (("num_cpus", self.num_cpus), ("num_gpus", self.num_gpus or 0)):
            if not isinstance(share, Real) or not 0 <= share < math.inf:
                raise InputError(f"{keyword} must be a number from 0 up, not {share!r}")

    def for_model(self, model: Model) -> "Share":
        kinds = {target.partition(":")[0] for target in model.targets}
        num_gpus = 1 if self.num_gpus is None and "cuda" in kinds else self.num_gpus
        # Ray shows an actor only the GPU that it has reserved, but all of them if it reserved none.
        return Share(self.num_cpus, num_gpus, "cpu" if "cpu" in kinds and not num_gpus else None)

    def limit_threads(self) -> None:
        """The node's environment may hold a thread count, and Ray leaves that as it is."""
        threads = max(1, math.floor(self.num_cpus))
        set_num_threads(threads)
        os.environ["RAYON_NUM_THREADS"] = str(threads)  # The tokenizer would take all the cores.
