"""Arrays under names that the model lacks. TVM skips them, and so a misspelt one goes unused."""

import difflib
import warnings
from collections.abc import Container, Mapping, Sequence
from typing import Any

import trivet
from trivet.tvm.nd import elements_of

Shape = Sequence[object]
Shapes = Mapping[str, Shape | None]


def fits(shape: Sequence[int], declared: Shape) -> bool:
    """A size that is no number takes any."""
    return len(shape) == len(declared) and all(
        not isinstance(size, int) or size == given
        for size, given in zip(declared, shape, strict=True)
    )


def _meant_by(name: str, shape: Sequence[int], shapes: Shapes) -> list[str]:
    """Those that have its shape, or whose shape is unknown and whose name is like its own."""
    alike = difflib.get_close_matches(
        name, [own for own in shapes if shapes[own] is None], cutoff=0.5
    )
    return alike + [own for own, x in shapes.items() if x is not None and fits(shape, x)]


def skip_extras(
    given: Mapping[str, Any], known: Container[str], shapes: Shapes, warned: set[str]
) -> None:
    """Warns of each, but refuses any that may be meant for one of `shapes` that is not given."""
    extras = [name for name in given if name not in known]
    left_out = {own: shape for own, shape in shapes.items() if own not in given}
    for name in extras:
        if meant := _meant_by(name, elements_of(given[name]).shape, left_out):
            raise trivet.InputError(
                f'there is no input "{name}", nor such a weight: drop it, or correct its name. '
                f"It may be meant for {meant[:3]}"
            )
    for name in (name for name in extras if name not in warned):
        warned.add(name)
        warnings.warn(f'"{name}" is skipped, since the model does not have it', stacklevel=4)
