"""What runs on the cluster."""

import functools
from collections.abc import Iterator

import pyarrow as pa  # type: ignore[import-untyped]
import ray

from trivet._core import set_num_threads
from trivet._errors import Error
from trivet._model import Executor, Model, _unpickle
from trivet._ray.columns import Columns
from trivet._ray.errors import marked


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

    @functools.cached_property
    def _model(self) -> Model:
        """Loaded at the first batch: Ray reports a constructor's error only as a dead actor."""
        # The node's environment may hold a thread count, and Ray leaves that as it is.
        set_num_threads(self._threads)
        return _unpickle(ray.get(self._artifact), self._executor, self._device)

    def __call__(self, batch: pa.Table) -> Iterator[pa.Table]:
        """A generator, since Ray hides the type of what a plain function raises."""
        try:
            yield self._columns.apply(self._model, batch)
        except Error as error:
            raise marked(error) from None
