"""What every kind of source becomes before it is converted."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from trivet._errors import Error, ModelError


@dataclass
class Program:
    """An export, and the user's names for its parts."""

    exported: Any
    inputs: list[str]
    """For each of its own inputs. One that is in `weights` is a weight."""
    outputs: list[str]
    weights: dict[str, Any]
    """The tensors by name. Tied ones are there under each of their names."""
    prefix: str = ""
    """What the export has put before the names of modules and weights."""
    modules: Mapping[str, str] = field(default_factory=dict)
    """Names for modules, in place of their own."""
    shapes: Mapping[str, Sequence[int | str]] = field(default_factory=dict)
    """The names that the sizes of inputs should get."""
    guards: list[str] = field(default_factory=list)
    """Conditions on sizes, besides those that the export's symbols carry."""
    pinned: Sequence[Any] = ()
    """The symbolic sizes that may have no other value than their example's."""
    states: dict[str, Any] = field(default_factory=dict)
    """The buffers that it changes, with their first values. They are not among `weights`."""


def next_name(state: str) -> str:
    """Of the output that a state is fed from."""
    return f"next.{state}"


@contextmanager
def blaming(what: str) -> Iterator[None]:
    """Turns a failure inside PyTorch into one of Trivet's errors, whose cause it is."""
    try:
        yield
    except (Error, MemoryError, FileNotFoundError):
        raise
    except Exception as error:
        reason = str(error).strip().split("\n\n")[0]
        raise ModelError(f"PyTorch cannot {what}: {type(error).__name__}: {reason}") from error
