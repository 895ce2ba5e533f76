"""Arrays under names that the model lacks. TVM skips them, and so a misspelt one goes unused."""

import warnings
from collections.abc import Container, Mapping, Sequence
from typing import Any

import trivet
from trivet.tvm.nd import elements_of

Shape = Sequence[object]


def fits(shape: Sequence[int], declared: Shape) -> bool:
    """A size that is no number takes any."""
    return len(shape) == len(declared) and all(
        not isinstance(size, int) or size == given
        for size, given in zip(declared, shape, strict=True)
    )


def skip_extras(
    given: Mapping[str, Any], known: Container[str], shapes: Mapping[str, Shape], warned: set[str]
) -> None:
    """Warns of each, but refuses any that may be meant for one of `shapes` that is not given."""
    extras = [name for name in given if name not in known]
    for name in extras:
        shape = elements_of(given[name]).shape
        if meant := [own for own in shapes if own not in given and fits(shape, shapes[own])]:
            raise trivet.InputError(
                f'there is no input "{name}", nor such a weight: drop it, or correct its name. '
                f"It has the shape of {meant[:3]}"
            )
    for name in (name for name in extras if name not in warned):
        warned.add(name)
        warnings.warn(f'"{name}" is skipped, since the model does not have it', stacklevel=4)
