"""The forms of an answer: JSON, a stream of events, and an error."""

import logging
import traceback
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from pydantic_core import to_json
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from trivet._errors import InputError

_log = logging.getLogger("trivet.serve")
_HEADERS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}}


class RequestError(Exception):
    """What a client is told. It may quote the request, so it is never logged."""

    def __init__(
        self, status: int, message: str, *, param: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.param, self.code = status, param, code

    def for_openai(self) -> dict[str, Any]:
        kind = "invalid_request_error" if self.status < 500 else "server_error"
        kind = "rate_limit_error" if self.status == 429 else kind
        return {"message": str(self), "type": kind, "param": self.param, "code": self.code}

    def response(self, path: str) -> Response:
        """In the form of the protocol that has this path."""
        error = str(self) if path.startswith("/v2") else self.for_openai()
        return json_response({"error": error}, self.status, _HEADERS.get(self.status))


def check_limit(count: int, things: str, limit: int) -> None:
    if count > limit:
        raise RequestError(413, f"the request has {count} {things}, and the limit is {limit}")


def explain(error: Exception) -> RequestError:
    """A fault of the server's own is logged, without its message, which may hold a user's text."""
    if isinstance(error, RequestError):
        return error
    if isinstance(error, InputError):
        return RequestError(400, str(error))
    if isinstance(error, MemoryError):
        return RequestError(413, "the request needs more memory than the server has")
    kind, stack = type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
    _log.error("A request failed with %s, whose message only the client got:\n%s", kind, stack)
    return RequestError(500, f"{kind}: {error}")


def json_response(
    content: Any, status: int = 200, headers: dict[str, str] | None = None
) -> Response:
    """A number that is not finite becomes null, since JSON has no way to write it."""
    return Response(to_json(content, inf_nan_mode="null"), status, headers, "application/json")


class EventStream(StreamingResponse):
    """Server-sent events, as OpenAI's. An error after the status has gone out is the last event."""

    media_type = "text/event-stream"

    def __init__(self, events: AsyncGenerator[Any, None]) -> None:
        self._events = events
        super().__init__(self._lines(), headers={"cache-control": "no-cache"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The gate listens for a hang-up. The events are closed at once then, to stop their work.
        async with aclosing(self._events):
            await self.stream_response(send)

    async def _lines(self) -> AsyncGenerator[bytes, None]:
        try:
            async for event in self._events:
                yield b"data: %b\n\n" % to_json(event)
        except Exception as error:
            self.status_code = (told := explain(error)).status  # For the metrics.
            yield b"data: %b\n\n" % to_json({"error": told.for_openai()})
        else:
            yield b"data: [DONE]\n\n"
