"""What runs on the cluster."""

import functools
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
import ray

from trivet._core import set_num_threads
from trivet._errors import Error
from trivet._model import Model, _unpickle
from trivet._options import Executor
from trivet._ray.columns import Columns, count_rows, with_columns
from trivet._ray.errors import marked
from trivet._ray.independence import check_independence
from trivet._ray.texts import TextColumns
from trivet._text.embedder import Embedder


class Worker(ABC):
    """One of Ray's actors. Its class's name shows in Ray's progress bars and statistics."""

    def __init__(
        self, artifact: ray.ObjectRef, executor: Executor, device: str | None, threads: int
    ) -> None:
        self._artifact = artifact
        self._executor = executor
        self._device = device
        self._threads = threads

    @functools.cached_property
    def _model(self) -> Model:
        """Loaded at the first batch: Ray reports a constructor's error only as a dead actor."""
        # The node's environment may hold a thread count, and Ray leaves that as it is.
        set_num_threads(self._threads)
        return _unpickle(ray.get(self._artifact), self._executor, self._device)

    def __call__(self, batch: pa.Table) -> Iterator[pa.Table]:
        """A generator, since Ray hides the type of what a plain function raises."""
        try:
            yield self._apply(batch)
        except Error as error:
            raise marked(error) from None

    @abstractmethod
    def _apply(self, batch: pa.Table) -> pa.Table: ...


class TrivetEmbedder(Worker):
    def __init__(
        self,
        artifact: ray.ObjectRef,
        executor: Executor,
        device: str | None,
        threads: int,
        columns: TextColumns,
        settings: Mapping[str, Any],
        keywords: Mapping[str, Any],
    ) -> None:
        super().__init__(artifact, executor, device, threads)
        self._columns = columns
        self._settings = settings
        self._keywords = keywords

    @functools.cached_property
    def _embedder(self) -> Embedder:
        os.environ["RAYON_NUM_THREADS"] = str(self._threads)  # The tokenizer would take all cores.
        embedder = Embedder(self._model)
        embedder._change(self._settings)
        return embedder

    def _apply(self, batch: pa.Table) -> pa.Table:
        columns = self._columns
        vectors = self._embedder.encode(columns.texts(batch), **self._keywords)
        return with_columns(batch, columns.keep, {columns.output: vectors})


class TrivetWorker(Worker):
    def __init__(
        self,
        artifact: ray.ObjectRef,
        executor: Executor,
        device: str | None,
        threads: int,
        columns: Columns,
    ) -> None:
        super().__init__(artifact, executor, device, threads)
        self._columns = columns
        self._checked_rows = 1

    def _apply(self, batch: pa.Table) -> pa.Table:
        model, columns = self._model, self._columns
        feed = columns.feed(model, batch)
        answers = columns.chosen(model.run(feed), count_rows(feed))
        # The caller has tried only made-up rows, and only if its machine could run the model.
        if batch.num_rows > self._checked_rows:
            check_independence(model, columns, feed, answers)
            self._checked_rows = batch.num_rows
        return columns.joined(batch, answers)
