"""Puts the routes for one model together."""

import os
import time
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from trivet._compile import compile
from trivet._errors import InputError
from trivet._hub import PREFIX
from trivet._model import Model
from trivet._serve import completions, embeddings, inference, rerank
from trivet._serve.forms import check_name
from trivet._serve.gate import Gate
from trivet._serve.replies import RequestError, json_response
from trivet._serve.settings import Settings
from trivet._text.embedder import Embedder
from trivet._text.generator import Generator
from trivet._text.reranker import Reranker
from trivet._text.tasks import Opened, Task, open_for_task


def open_source(source: Any, options: dict[str, Any]) -> tuple[Opened, Settings]:
    """The options are the server's own, `task`, and those for opening the source."""
    own = {each.name: options.pop(each.name) for each in fields(Settings) if each.name in options}
    settings = Settings(**{"name": _name_of(source), **own})
    if isinstance(source, Generator | Embedder | Reranker):
        if options:
            raise InputError(f"the model is open already, and takes no {', '.join(options)}")
        return source, settings
    if (task := options.pop("task", None)) not in (None, *get_args(Task)):
        raise InputError(f"task should be one of {', '.join(get_args(Task))}, not {task!r}")
    if not isinstance(source, str | os.PathLike | Model):
        source, options = compile(source, **options), {}
    return open_for_task(source, options, task), settings


def build(served: Opened, settings: Settings) -> Starlette:
    gate = Gate(settings)
    own = _routes_of(served, gate)

    async def refuse(request: Request, error: Any) -> Response:
        message = f"{error.detail}. This model answers POST {', '.join(_posted(own))}"
        path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
        response = RequestError(error.status_code, message).response(path)
        response.headers.update(error.headers or {})
        return response

    routes = [*own, *_common_routes(gate)]
    return Starlette(routes=routes, exception_handlers={HTTPException: refuse})


def _routes_of(served: Opened, gate: Gate) -> list[Route]:
    if isinstance(served, Generator):
        return completions.routes(served, gate)
    if isinstance(served, Embedder):
        return embeddings.routes(served, gate)
    if isinstance(served, Reranker):
        return rerank.routes(served, gate)
    return inference.routes(served, gate)


def _common_routes(gate: Gate) -> list[Route]:
    name = gate.settings.name
    card = {"id": name, "object": "model", "created": int(time.time()), "owned_by": "trivet"}

    async def health(request: Request) -> Response:
        return json_response({"live": True, "ready": True})

    async def models(request: Request) -> Response:
        return json_response({"object": "list", "data": [card]})

    async def model(request: Request) -> Response:
        check_name(request.path_params["name"], name)
        return json_response(card)

    probes = "/health", "/v2/health/live", "/v2/health/ready"
    return [
        *(gate.get(path, health, needs_key=False) for path in probes),
        gate.get("/metrics", gate.metrics.report),
        gate.get("/v1/models", models),
        gate.get("/v1/models/{name:path}", model),
    ]


def _posted(routes: list[Route]) -> list[str]:
    return [route.path_format for route in routes if route.methods == {"POST"}]


def _name_of(source: Any) -> str:
    """A name on the hub stays whole. A file or a folder does not show where it lies."""
    if not isinstance(source, str | os.PathLike):
        return "model"
    if not (path := Path(os.fsdecode(source))).exists():
        return os.fsdecode(source).removeprefix(PREFIX)
    return path.resolve().name if path.is_dir() else path.stem
