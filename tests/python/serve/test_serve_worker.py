"""The thread that runs a server's model."""

import asyncio
import gc
from concurrent.futures import Future

from trivet._serve.metrics import Metrics
from trivet._serve.worker import Job, Worker


class NeverIdle(Worker):
    """Its first job lasts until it is given up."""

    first = None

    def choose(self, jobs):
        return jobs[:1]

    def run(self, batch):
        if batch[0] is self.first:
            return []
        batch[0].is_over = True
        return batch


def test_a_worker_that_is_never_idle_keeps_nothing_of_its_jobs():
    def futures():
        gc.collect()
        return sum(type(x) is Future for x in gc.get_objects())

    async def serve():
        worker = NeverIdle(Metrics())
        worker.first = Job()
        with worker.working_on(worker.first):
            before = futures()
            for _ in range(20):
                await worker.finish(Job())
            return futures() - before

    assert asyncio.run(serve()) <= 1
