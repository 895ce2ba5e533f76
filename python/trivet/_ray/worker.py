"""What runs on the cluster."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
import ray

from trivet._errors import Error
from trivet._model import Model, _unpickle
from trivet._options import Executor
from trivet._ray.columns import Columns, count_rows, with_columns
from trivet._ray.errors import marked
from trivet._ray.independence import check_independence
from trivet._ray.share import Share
from trivet._ray.texts import TextColumns
from trivet._text.embedder import Embedder


@dataclass(eq=False)
class Worker(ABC):
    """One of Ray's actors. Its class's name shows in Ray's progress bars and statistics."""

    artifact: ray.ObjectRef
    executor: Executor
    share: Share

    @functools.cached_property
    def _model(self) -> Model:
        """Loaded at the first batch: Ray reports a constructor's error only as a dead actor."""
        self.share.limit_threads()
        return _unpickle(ray.get(self.artifact), self.executor, self.share.device)

    def __call__(self, batch: pa.Table) -> Iterator[pa.Table]:
        """A generator, since Ray hides the type of what a plain function raises."""
        try:
            yield self._apply(batch)
        except Error as error:
            raise marked(error) from None

    @abstractmethod
    def _apply(self, batch: pa.Table) -> pa.Table: ...


@dataclass(eq=False)
class TrivetEmbedder(Worker):
    columns: TextColumns
    settings: Mapping[str, Any]
    keywords: Mapping[str, Any]

    @functools.cached_property
    def _embedder(self) -> Embedder:
        embedder = Embedder(self._model)
        embedder._change(self.settings)
        return embedder

    def _apply(self, batch: pa.Table) -> pa.Table:
        columns = self.columns
        vectors = self._embedder.encode(columns.texts(batch), **self.keywords)
        return with_columns(batch, columns.keep, {columns.output: vectors})


@dataclass(eq=False)
class TrivetWorker(Worker):
    columns: Columns
    checked_rows: int = 1

    def _apply(self, batch: pa.Table) -> pa.Table:
        model, columns = self._model, self.columns
        feed = columns.feed(model, batch)
        answers = columns.chosen(model.run(feed), count_rows(feed))
        # The caller has tried only made-up rows, and only if its machine could run the model.
        if batch.num_rows > self.checked_rows:
            check_independence(model, columns, feed, answers)
            self.checked_rows = batch.num_rows
        return columns.joined(batch, answers)
