"""Runs the tensors of several requests as one batch, where no answer depends on that."""

from trivet._model import Model
from trivet._serve.metrics import Metrics
from trivet._serve.rows import (
    Tensors,
    are_independent,
    count_rows,
    may_be_independent,
    run_together,
)
from trivet._serve.worker import Job, Worker


class Inference(Job):
    def __init__(self, feed: Tensors) -> None:
        super().__init__()
        self.feed = feed
        self.outputs: Tensors = {}
        self.rows = count_rows(feed)
        self.row_shapes = {name: x.shape[1:] for name, x in feed.items()}


class Stacker(Worker[Inference]):
    """It checks the first real batch of each size too. Once one fails, all requests run alone."""

    def __init__(self, model: Model, most_rows: int, metrics: Metrics) -> None:
        super().__init__(metrics)
        self._model, self._most_rows = model, most_rows
        self._checked_rows: set[int] = set()
        self._stacks = most_rows > 1 and may_be_independent(model)

    def choose(self, jobs: list[Inference]) -> list[Inference]:
        batch, rows = jobs[:1], jobs[0].rows
        for job in jobs[1:] if self._stacks and rows else ():
            if 0 < job.rows <= self._most_rows - rows and job.row_shapes == jobs[0].row_shapes:
                batch.append(job)
                rows += job.rows
        return batch

    def run(self, batch: list[Inference]) -> list[Inference]:
        feeds, rows = [job.feed for job in batch], sum(job.rows for job in batch)
        if len(batch) > 1 and rows in self._checked_rows:
            answers = run_together(self._model, feeds)
        else:
            answers = [self._model.run(feed) for feed in feeds]
            if len(batch) > 1:
                self._stacks = are_independent(self._model, feeds, answers)
                self._checked_rows.add(rows)
        for job, outputs in zip(batch, answers, strict=True):
            job.outputs, job.is_over = outputs, True
        return batch
