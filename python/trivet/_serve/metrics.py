"""What Prometheus reads. No label takes its value from a request."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.exposition import generate_latest
from starlette.requests import Request
from starlette.responses import Response

_SECONDS = 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300
_SIZES = 1, 2, 4, 8, 16, 32, 64


class Metrics:
    def __init__(self) -> None:
        self._registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        self.requests = Counter(
            "trivet_requests", "Requests that have ended.", ["route", "status"], registry=own
        )
        self.seconds = Histogram(
            "trivet_request_seconds", "Their times.", ["route"], buckets=_SECONDS, registry=own
        )
        self.in_progress = Gauge(
            "trivet_requests_in_progress", "Requests that wait or run.", registry=own
        )
        self.batches = Histogram(
            "trivet_batch_requests", "The requests in each run.", buckets=_SIZES, registry=own
        )
        self.input_tokens = Counter("trivet_input_tokens", "Tokens taken in.", registry=own)
        self.output_tokens = Counter("trivet_output_tokens", "Tokens generated.", registry=own)

    async def report(self, request: Request) -> Response:
        return Response(generate_latest(self._registry), media_type="text/plain; version=0.0.4")
