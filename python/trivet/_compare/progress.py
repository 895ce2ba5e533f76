"""One line on standard error that says what is going on, if a terminal is there to show it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_steps: list[str] = []


@contextmanager
def step(text: str) -> Iterator[None]:
    """Shows `text` after that of the steps around it. Print results outside of all steps."""
    _steps.append(text)
    _show()
    try:
        yield
    finally:
        _steps.pop()
        _show()


def _show() -> None:
    if sys.stderr.isatty():
        width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        line = ": ".join(_steps)[1 - width :]  # One that wraps could not be erased.
        print(f"\r\033[K{line}", end="", file=sys.stderr, flush=True)
