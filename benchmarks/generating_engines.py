"""The work that `make bench-generate` times, as Trivet and as llama.cpp do it.

Each engine lives in a worker. `start` makes it ready, and each `turn` gives the seconds per token.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import llama_cpp
import trivet

NEW_TOKENS = 128
GREEDY: dict[str, Any] = {"temperature": 0, "ignore_eos": True, "speculate": False}


@dataclass(frozen=True)
class Work:
    """A prompt for each of some sequences. Either that is timed, or the decoding after it."""

    prompt: int
    sequences: int = 1
    decodes: bool = True

    def prompts(self, text: Sequence[int], turn: int = 0) -> list[list[int]]:
        """None starts as another does, or as those of the turn before."""
        starts = (turn + i * self.prompt for i in range(self.sequences))
        return [list(text[start : start + self.prompt]) for start in starts]


@dataclass
class Engine:
    work: Work
    text: Sequence[int]
    steps: int  # That a turn decodes. The turns go through the new tokens again and again.
    turns: int = 0

    def turn(self) -> float:
        self.turns += 1
        done = (self.turns - 1) * self.steps % NEW_TOKENS
        start = time.perf_counter()
        if not self.work.decodes:
            self.read(self.work.prompts(self.text, self.turns)[0])
            return (time.perf_counter() - start) / self.work.prompt
        self.decode(self.work.prompt + done)
        return (time.perf_counter() - start) / self.steps / self.work.sequences

    def read(self, prompt: list[int]) -> None:
        raise NotImplementedError

    def decode(self, length: int) -> None:
        """Goes on from texts of this length, the last token of which it has yet to run."""
        raise NotImplementedError


class Trivet(Engine):
    """Its times include the sampling, and a call from Python for each turn."""

    def start(self, artifact: Path, threads: int) -> None:
        trivet.set_num_threads(threads)
        self._generator = trivet.Generator(artifact)
        self._texts = self.work.prompts(self.text)
        self._generator.generate_batch(self._texts, max_new_tokens=2, **GREEDY)

    def read(self, prompt: list[int]) -> None:
        self._generator.generate(prompt, max_new_tokens=1, **GREEDY)

    def decode(self, length: int) -> None:
        known = [ids[:length] for ids in self._texts]
        results = self._generator.generate_batch(known, max_new_tokens=self.steps, **GREEDY)
        self._texts = [ids + result.ids for ids, result in zip(known, results, strict=True)]


class LlamaCpp(Engine):
    """As in llama-bench, it is given its tokens, and samples none."""

    def start(self, path: Path, threads: int, settings: llama_cpp.Settings, caches: Path) -> None:
        work = self.work
        length = work.prompt + (NEW_TOKENS if work.decodes else 0)
        self._context = llama_cpp.Context(path, settings, threads, work.sequences, length)
        prompts = work.prompts(self.text)
        self._context.run([ids[:64] for ids in prompts], 0)
        if work.prompt > llama_cpp.MOST_TOKENS:
            # The time does not depend on what a cache holds, so one serves all of a model's files.
            self._context.cut(0)
            self._context.fill(prompts[0], caches / f"{settings.build}-{settings.flash_attention}")

    def read(self, prompt: list[int]) -> None:
        self._context.cut(0)
        self._context.run([prompt], 0)

    def decode(self, length: int) -> None:
        self._context.cut(length - 1)
        for position in range(length - 1, length - 1 + self.steps):
            tokens = [[self.text[position + i]] for i in range(self.work.sequences)]
            self._context.run(tokens, position)
