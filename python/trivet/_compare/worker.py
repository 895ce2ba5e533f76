"""Processes that work only when asked, and never outlive the one that started them."""

import contextlib
import ctypes
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any, TypeVar

T = TypeVar("T")

_PR_SET_PDEATHSIG = 1
_EXIT_SECONDS = 10


class WorkerError(Exception):
    """The work raised an exception, or its process died."""


class Worker:
    """Runs a generator in a fresh process: `next(worker)` runs it up to its next `yield`.

    In between, the process is stopped, since an idle engine's threads spin.
    """

    def __init__(self, generator: Callable[..., Iterator[Any]], *args: Any) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, generator, args))
        self._process.start()
        theirs.close()

    def __next__(self) -> Any:
        self._signal(signal.SIGCONT)
        try:
            self._pipe.send(None)
            reply = self._pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            raise WorkerError(f"its process ended with status {self._process.exitcode}") from None
        self._signal(signal.SIGSTOP)
        if isinstance(reply, WorkerError):
            raise reply
        return reply

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, interruption: type[BaseException] | None, *details: object) -> None:
        self._pipe.close()
        if not interruption:  # It is idle, so it can be left to clean up after itself.
            self._signal(signal.SIGCONT)
            self._process.join(_EXIT_SECONDS)
        self._process.kill()
        self._process.join()

    def _signal(self, number: signal.Signals) -> None:
        if self._process.pid and self._process.is_alive():
            os.kill(self._process.pid, number)


def in_fresh_process(function: Callable[..., T], *args: Any) -> T:
    """Calls `function` where its imports, threads and memory cannot disturb a measurement."""
    with Worker(_call, function, args) as worker:
        result: T = next(worker)
        return result


def _call(function: Callable[..., T], args: tuple[Any, ...]) -> Iterator[T]:
    yield function(*args)


def _serve(
    pipe: Connection, generator: Callable[..., Iterator[Any]], args: tuple[Any, ...]
) -> None:
    # A stopped process cannot notice that its parent was killed, so the kernel has to end it.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)  # What frameworks print is no result.
    steps = generator(*args)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            pipe.recv()
            try:
                reply = next(steps)
            except Exception as error:
                reply = WorkerError(f"{type(error).__name__}: {error}")
            pipe.send(reply)
