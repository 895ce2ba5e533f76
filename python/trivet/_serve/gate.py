"""What every request passes: the key, the limits, the watch for a hang-up, and the metrics."""

import asyncio
import hmac
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import anyio
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from trivet._serve.metrics import Metrics
from trivet._serve.replies import RequestError, check_limit, explain
from trivet._serve.settings import Settings

Handler = Callable[[Request], Awaitable[Response]]
BodyHandler = Callable[[Request, bytearray], Awaitable[Response]]
_Answer = Callable[[Request, Send], Awaitable[int]]  # It gives the status.

_ALL_BODIES = 1 << 30  # The bytes that are held at one time, unless one body alone may be more.
_BODY_SECONDS = 60  # A client that sends nothing for so long loses its place.
_HUNG_UP = 499  # As nginx counts it.


class Gate:
    """Makes the routes of one application. Only the event loop's thread uses it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.metrics = Metrics()
        self.metrics.in_progress.set_function(lambda: self._requests)
        self._requests = 0
        self._bytes = 0

    def get(self, path: str, handler: Handler, *, needs_key: bool = True) -> Route:
        """These take no place, so they are answered however busy the model is."""

        async def answer(request: Request, send: Send) -> int:
            if needs_key:
                self._check_client(request)
            return await _send(await handler(request), request, send)

        return Route(path, _Endpoint(path, answer, self.metrics), methods=["GET"])

    def post(self, path: str, handler: BodyHandler, limit: int | None = None) -> Route:
        """`limit` is for the body, in place of the one for text."""

        async def answer(request: Request, send: Send) -> int:
            self._check_client(request)
            with self._place() as body:
                await self._read(request, body, limit or self.settings.max_body_bytes)
                with _until_hang_up(request.receive):
                    return await _send(await handler(request, body), request, send)
                return _HUNG_UP

        return Route(path, _Endpoint(path, answer, self.metrics), methods=["POST"])

    def _check_client(self, request: Request) -> None:
        if (key := self.settings.api_key) is None:
            # Any page that its user opens can post to a loopback port, and browsers say when it is.
            if "origin" in request.headers:
                raise RequestError(403, "a server without a key answers no web page")
            return
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if not hmac.compare_digest(given.encode(), key.encode()) or scheme.lower() != "bearer":
            message = 'the key is wrong or missing: send it as "Authorization: Bearer KEY"'
            raise RequestError(401, message, code="invalid_api_key")

    @contextmanager
    def _place(self) -> Iterator[bytearray]:
        """Gives the buffer for the body, whose bytes count for as long as the request lasts."""
        if self._requests >= self.settings.max_requests:
            raise RequestError(429, f"the server has its {self._requests} requests: try again soon")
        self._requests += 1
        body = bytearray()
        try:
            yield body
        finally:
            self._requests -= 1
            self._bytes -= len(body)

    async def _read(self, request: Request, body: bytearray, limit: int) -> None:
        if request.headers.get("content-encoding", "identity") != "identity":
            raise RequestError(415, "the body should not be compressed")
        check_limit(int(request.headers.get("content-length", "").lstrip("0") or 0), "bytes", limit)
        with anyio.move_on_after(_BODY_SECONDS) as patience:
            async for chunk in request.stream():
                check_limit(len(body) + len(chunk), "bytes or more", limit)
                if self._bytes + len(chunk) > max(_ALL_BODIES, limit):
                    raise RequestError(429, "the server holds all that it can: try again soon")
                self._bytes += len(chunk)
                body += chunk
                patience.deadline = anyio.current_time() + _BODY_SECONDS
            return
        raise RequestError(408, f"no more of the body came for {_BODY_SECONDS} seconds")


@dataclass(frozen=True)
class _Endpoint:
    """An ASGI application. No error leaves it, since its server would log the message."""

    path: str
    answer: _Answer
    metrics: Metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, start, status = Request(scope, receive), time.perf_counter(), _HUNG_UP
        try:
            status = await self.answer(request, send)
        except ClientDisconnect:
            pass
        except Exception as error:
            status = await _send(explain(error).response(self.path), request, send)
        finally:
            self.metrics.requests.labels(self.path, status).inc()
            self.metrics.seconds.labels(self.path).observe(time.perf_counter() - start)


async def _send(response: Response, request: Request, send: Send) -> int:
    await response(request.scope, request.receive, send)
    return response.status_code


@contextmanager
def _until_hang_up(receive: Receive) -> Iterator[None]:
    """Leaves the block early if the client does. The body must have been read."""

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        block.cancel()

    with anyio.CancelScope() as block:
        watcher = asyncio.create_task(watch())
        try:
            yield
        finally:
            watcher.cancel()
