"""Generates the texts of all requests together. They join and leave between runs."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from trivet._serve.metrics import Metrics
from trivet._serve.worker import Job, Worker
from trivet._text.generator import Generator, Text


class Piece(NamedTuple):
    choice: int
    text: str
    finish_reason: str | None  # Only a text's last piece has one.


class Writing(Job):
    """If it streams, `pieces` gets the texts as they come."""

    def __init__(self, texts: Sequence[Text], streams: bool) -> None:
        super().__init__()
        self.texts, self.streams = texts, streams
        self.pieces: deque[Piece] = deque()
        # A prompt may fill the context, and leave nothing to run.
        for choice, text in enumerate(texts):
            if text.has_ended:
                self.add(choice, "")

    def add(self, choice: int, piece: str) -> None:
        text = self.texts[choice]
        if self.streams and (piece or text.has_ended):
            reason = text.result().finish_reason if text.has_ended else None
            self.pieces.append(Piece(choice, piece, reason))


class Writer(Worker[Writing]):
    def __init__(self, generator: Generator, metrics: Metrics) -> None:
        super().__init__(metrics)
        self._generator = generator

    def choose(self, jobs: list[Writing]) -> list[Writing]:
        """The generator has a scheduler of its own."""
        return jobs

    def run(self, batch: list[Writing]) -> list[Writing]:
        going = [
            (job, i) for job in batch for i, text in enumerate(job.texts) if not text.has_ended
        ]
        texts = [job.texts[i] for job, i in going]
        before = sum(text.tokens for text in texts)
        for place, piece in self._generator._advance(texts).items():
            job, choice = going[place]
            job.add(choice, piece)
        self.metrics.output_tokens.inc(sum(text.tokens for text in texts) - before)
        for job in batch:
            if all(text.has_ended for text in job.texts):
                job.is_over = True
        return [job for job in batch if job.is_over or job.pieces]
