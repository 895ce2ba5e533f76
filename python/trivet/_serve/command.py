"""`trivet serve`."""

import argparse
import ipaddress
import signal
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import get_args

from trivet._errors import Error
from trivet._extras import require_server
from trivet._serve.settings import KEY_VARIABLE, LIMITS
from trivet._text.command import Parser, add_model_flags, apply_model_flags
from trivet._text.tasks import Task

# Longer than clients and proxies keep an idle connection, so that it is they who close it.
_IDLE_SECONDS = 120


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f'"{text}" is not a number from 0 to 65535')
    return int(text)


def make_parser() -> argparse.ArgumentParser:
    parser = Parser(prog="trivet serve", description="Serve a model over HTTP.")
    add = parser.add_argument
    add("model", metavar="MODEL", help="hf:NAME, an artifact or any other source")
    add("--host", default="127.0.0.1", help="The address to listen on (default: 127.0.0.1)")
    add("--port", type=_port, default=8000, metavar="N", help="0 takes a free one (default: 8000)")
    add("--api-key", metavar="KEY", help=f"What clients must send. By default it is {KEY_VARIABLE}")
    add("--name", help="What clients call the model. By default it follows from MODEL")
    tasks = get_args(Task)
    add("--task", choices=tasks, help=f"One of {', '.join(tasks)}. By default MODEL decides")
    for limit in LIMITS:
        meaning = f"{limit.metadata['meaning']} (default: {limit.default})"
        add(f"--{limit.name.replace('_', '-')}", type=int, metavar="N", help=meaning)
    add("--cache-bytes", type=int, metavar="N", help="The most for a decoder's keys and values")
    add_model_flags(parser)
    return parser


def serve(arguments: Sequence[str]) -> None:
    parser = make_parser()
    given = parser.parse_args(arguments)
    if given.cache_bytes is not None:
        if given.task not in (None, "generate"):
            parser.error("--cache-bytes is only for the task generate")
        given.task = "generate"
    require_server(Error)
    import uvicorn

    from trivet._serve.application import build, open_source

    # uvicorn lets the running requests finish, and then passes the signal on to this.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    names = "api_key", "name", "task", "cache_bytes", *(limit.name for limit in LIMITS)
    options = {name: x for name in names if (x := getattr(given, name)) is not None}
    # A port that is taken should be known before a long compile, but take no calls during it.
    with _explaining(given):
        listener = _bound(given.host, given.port)
    served, settings = open_source(given.model, options | apply_model_flags(given))
    config = uvicorn.Config(
        build(served, settings),
        log_level="warning",
        access_log=False,
        ws="none",
        proxy_headers=False,
        timeout_keep_alive=_IDLE_SECONDS,
    )
    with _explaining(given):
        listener.listen(config.backlog)
    _announce(listener, settings.name, has_key=settings.api_key is not None)
    uvicorn.Server(config).run([listener])


def _bound(host: str, port: int) -> socket.socket:
    family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    listener = socket.socket(family, kind, protocol)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
    listener.bind(address)
    return listener


@contextmanager
def _explaining(given: argparse.Namespace) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        raise Error(f"cannot listen on port {given.port} of {given.host}: {error}") from error


def _announce(listener: socket.socket, name: str, has_key: bool) -> None:
    host, port, *_ = listener.getsockname()
    if not has_key and not ipaddress.ip_address(host).is_loopback:
        print("trivet: warning: without a key, all who reach the port may use it", file=sys.stderr)
    host = f"[{host}]" if listener.family == socket.AF_INET6 else host
    print(f"Serving {name} at http://{host}:{port}", flush=True)
