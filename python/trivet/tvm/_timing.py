"""`time_evaluator`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import trivet
from trivet.tvm._advice import Advising


@dataclass(frozen=True)
class Timing:
    """Seconds per call, with one of `results` for each repeat."""

    results: tuple[float, ...]
    mean: float
    median: float
    min: float
    max: float
    std: float


class Timed(Advising, ABC):
    """A runtime module. Its function of the name `_timed_function` can be timed."""

    _timed_function: str

    @abstractmethod
    def _call_once(self, *args: Any) -> tuple[trivet.Model, Mapping[str, Any]]:
        """Calls that function. Returns the model that ran, and its inputs."""

    def time_evaluator(
        self,
        func_name: str,
        dev: Any = None,
        number: int = 10,
        repeat: int = 1,
        min_repeat_ms: float = 0,
        *,
        ctx: Any = None,
    ) -> Callable[..., Timing]:
        if func_name != self._timed_function:
            raise trivet.InputError(
                f'only "{self._timed_function}" can be timed, not "{func_name}"'
            )

        def evaluate(*args: Any) -> Timing:
            model, inputs = self._call_once(*args)
            timed = model.benchmark(
                inputs, number=number, repeat=repeat, min_repeat_ms=min_repeat_ms, warmup=0
            )
            results = tuple(timed.results)
            return Timing(results, timed.mean, timed.median, timed.min, max(results), timed.std)

        return evaluate
