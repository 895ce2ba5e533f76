"""Runs the texts of several requests through an encoder as one batch."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trivet._serve.metrics import Metrics
from trivet._serve.replies import check_limit
from trivet._serve.worker import Job, Worker
from trivet._text.embedder import Embedder
from trivet._text.reranker import Reranker
from trivet._text.tokens import Tokens

# A run with so many is at full speed, and a longer one would only make other requests wait.
_RUN_TOKENS = 2048


class Encoding(Job):
    """Its texts are cut into parts, which take turns with those of other requests."""

    def __init__(self, texts: Sequence[Tokens], most_tokens: int) -> None:
        super().__init__()
        self.tokens = sum(map(len, texts))
        check_limit(self.tokens, "tokens", most_tokens)
        self.parts = deque(_cut(texts))
        self.rows: list[NDArray[Any]] = []


class Packer(Worker[Encoding]):
    def __init__(self, encoder: Embedder | Reranker, metrics: Metrics) -> None:
        super().__init__(metrics)
        self._encoder = encoder

    async def encode(self, job: Encoding) -> NDArray[Any]:
        """A row for each text."""
        self.metrics.input_tokens.inc(job.tokens)
        await self.finish(job)
        return np.concatenate(job.rows)

    def choose(self, jobs: list[Encoding]) -> list[Encoding]:
        tokens = 0
        for count, job in enumerate(jobs, 1):
            tokens += sum(map(len, job.parts[0]))
            if tokens >= _RUN_TOKENS:
                return jobs[:count]
        return jobs

    def run(self, batch: list[Encoding]) -> list[Encoding]:
        rows = self._encoder.run([text for job in batch for text in job.parts[0]])
        for job in batch:
            count = len(job.parts.popleft())
            job.rows.append(rows[:count])
            rows = rows[count:]
            if not job.parts:
                job.is_over = True
        return [job for job in batch if job.is_over]


def _cut(texts: Sequence[Tokens]) -> Iterator[Sequence[Tokens]]:
    first = tokens = 0
    for end, text in enumerate(texts, 1):
        tokens += len(text)
        if tokens >= _RUN_TOKENS or end == len(texts):
            yield texts[first:end]
            first, tokens = end, 0
