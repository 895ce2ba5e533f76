"""What runs on the cluster."""

import functools
from collections.abc import Iterator

import pyarrow as pa  # type: ignore[import-untyped]
import ray

from trivet._core import set_num_threads
from trivet._errors import Error
from trivet._model import Model, _unpickle
from trivet._options import Executor
from trivet._ray.columns import Columns, count_rows
from trivet._ray.errors import marked
from trivet._ray.independence import check_independence


class TrivetWorker:
    """One of Ray's actors. Its name shows in Ray's progress bars and statistics."""

    def __init__(
        self,
        artifact: ray.ObjectRef,
        executor: Executor,
        device: str | None,
        threads: int,
        columns: Columns,
    ) -> None:
        self._artifact = artifact
        self._executor = executor
        self._device = device
        self._threads = threads
        self._columns = columns
        self._checked_rows = 1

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

    def _apply(self, batch: pa.Table) -> pa.Table:
        model, columns = self._model, self._columns
        feed = columns.feed(model, batch)
        answers = columns.chosen(model.run(feed), count_rows(feed))
        # The caller has tried only made-up rows, and only if its machine could run the model.
        if batch.num_rows > self._checked_rows:
            check_independence(model, columns, feed, answers)
            self._checked_rows = batch.num_rows
        return columns.joined(batch, answers)
