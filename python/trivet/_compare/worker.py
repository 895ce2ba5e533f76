"""Processes that work only when asked, and never outlive the one that started them."""

import contextlib
import ctypes
import multiprocessing
import os
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, TypeVar

T = TypeVar("T")

_PR_SET_PDEATHSIG = 1
_EXIT_SECONDS = 10


class WorkerError(Exception):
    """The work raised an exception or ran out of time, or its process died."""


class Worker:
    """Keeps `subject` in a fresh process, where `call(method, ...)` works on it.

    Between calls the process is stopped, since an idle engine's threads spin.
    """

    def __init__(self, subject: object, timeout: float | None = None) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, subject))
        self._timeout = timeout
        self._idle = False
        self._process.start()
        theirs.close()

    def call(self, method: Callable[..., T], *args: Any) -> T:
        self.begin(method, *args)
        reply: T = self.finish()
        return reply

    def begin(self, method: Callable[..., object], *args: Any) -> None:
        """Starts a call, and does not wait for it."""
        self._idle = False
        self._signal(signal.SIGCONT)
        with contextlib.suppress(ConnectionError):  # `finish` will find the process dead.
            self._pipe.send((method, args))

    def finish(self) -> Any:
        try:
            if not self._pipe.poll(self._timeout):
                raise WorkerError(f"it gave no answer in {self._timeout} s")
            reply = self._pipe.recv()
        except (EOFError, ConnectionError):
            raise WorkerError(f"its process ended with {self._ending()}") from None
        self._signal(signal.SIGSTOP)
        self._idle = True
        if isinstance(reply, WorkerError):
            raise reply
        return reply

    def close(self) -> None:
        self._pipe.close()
        if self._idle:  # It can be left to clean up after itself.
            self._signal(signal.SIGCONT)
            self._process.join(_EXIT_SECONDS)
        self._process.kill()
        self._process.join()

    def _ending(self) -> str:
        self._process.join(_EXIT_SECONDS)
        status = self._process.exitcode or 0
        return f"status {status}" if status >= 0 else f"the signal '{signal.strsignal(-status)}'"

    def _signal(self, number: signal.Signals) -> None:
        if self._process.pid and self._process.is_alive():
            os.kill(self._process.pid, number)


def in_fresh_process(function: Callable[..., T], *args: Any) -> T:
    """Calls `function` where its imports, threads and memory cannot disturb a measurement."""
    with contextlib.closing(Worker(function)) as worker:
        result: T = worker.call(_apply, *args)
        return result


def _apply(function: Callable[..., Any], *args: Any) -> Any:
    return function(*args)


def _serve(pipe: Connection, subject: object) -> None:
    # A stopped process cannot notice that its parent was killed, so the kernel has to end it.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)  # What frameworks print is no result.
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            method, args = pipe.recv()
            pipe.send(_reply(method, subject, *args))


def _reply(method: Callable[..., Any], *args: Any) -> Any:
    try:
        return method(*args)
    except ModuleNotFoundError as error:
        return WorkerError(f"{error.name} is not installed")
    except Exception as error:
        return WorkerError(f"{type(error).__name__}: {' '.join(str(error).split())}")
