"""The one thread that runs a model, for all the requests that wait at the time."""

import asyncio
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Generic, TypeVar

from trivet._serve.metrics import Metrics
from trivet._serve.replies import RequestError, explain


class Job:
    """The work of one request. The worker writes its results into it."""

    _loop: asyncio.AbstractEventLoop

    def __init__(self) -> None:
        self.is_over = False  # It is done, has failed, or has been given up.
        self._error: RequestError | None = None
        self._has_news = asyncio.Event()

    async def news(self) -> None:
        await self._has_news.wait()
        self._has_news.clear()
        if self._error:
            raise self._error


_J = TypeVar("_J", bound=Job)


class Worker(ABC, Generic[_J]):
    """It never waits for a batch to fill: the next one gathers while this one runs."""

    def __init__(self, metrics: Metrics) -> None:
        self.metrics = metrics
        self._arrivals: deque[_J] = deque()
        self._thread = ThreadPoolExecutor(1, "trivet-model")
        self._call: Future[None] | None = None

    @abstractmethod
    def choose(self, jobs: list[_J]) -> list[_J]:
        """Those that share the next run. The first must be among them."""

    @abstractmethod
    def run(self, batch: list[_J]) -> Iterable[_J]:
        """Does some of each job, and marks those that are over. Gives those that have news."""

    @contextmanager
    def working_on(self, job: _J) -> Iterator[None]:
        """Whatever is left of the job at the end of the block is given up."""
        job._loop = asyncio.get_running_loop()
        self._arrivals.append(job)
        # One call that has yet to start is enough. Under steady load, more would pile up for ever.
        if self._call is None or self._call.running() or self._call.done():
            self._call = self._thread.submit(self._work)
        try:
            yield
        finally:
            job.is_over, job._error = True, None

    async def finish(self, job: _J) -> None:
        with self.working_on(job):
            await job.news()

    def _work(self) -> None:
        jobs: list[_J] = []
        while True:
            jobs += [self._arrivals.popleft() for _ in range(len(self._arrivals))]
            if not (jobs := [job for job in jobs if not job.is_over]):
                return
            self._attempt(batch := self.choose(jobs))
            # Those that have had a turn go last, so a long job holds up no short one.
            jobs.sort(key=set(batch).__contains__)

    def _attempt(self, batch: list[_J]) -> None:
        self.metrics.batches.observe(len(batch))
        try:
            changed = list(self.run(batch))
        except Exception as error:
            if len(batch) > 1:  # Each runs alone, so that only the one at fault fails.
                for job in batch:
                    self._attempt([job])
                return
            batch[0]._error, batch[0].is_over = explain(error), True
            changed = batch
        for job in changed:
            job._loop.call_soon_threadsafe(job._has_news.set)
