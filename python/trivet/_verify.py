"""`trivet.verify`: checks a model's outputs, and says where they go wrong."""

from dataclasses import dataclass, field
from typing import Any

from trivet import _core
from trivet._model import Model
from trivet._options import Arrays, CompileOptions, parse
from trivet._sources import Source, plain_options, read_if_path, resolve


@dataclass(frozen=True)
class Verification:
    """What `verify` found. It is true if all values agree, and prints as a report."""

    errors: dict[str, float]
    """The largest absolute error of each value that was compared."""
    differing: list[str]
    """The values that are outside the tolerance."""
    node: str | None
    """The name of the first source node that differs."""
    report: str = field(repr=False)
    relative_errors: dict[str, float] = field(repr=False)
    """For each value, the length of its error over the length of what was expected."""
    layers: list[tuple[str, float]] = field(repr=False)
    """Each layer that `precision` has quantised, with its share of the error, the largest first."""

    def __bool__(self) -> bool:
        return not self.differing

    def __str__(self) -> str:
        return self.report


def verify(
    source: Source | Model,
    inputs: Arrays | None = None,
    *,
    expected: Arrays | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    **options: Any,
) -> Verification:
    """Compiles and runs a model, and compares its outputs with `expected` or the interpreter's.

    With a `precision` of "int8" or "int4", it compares with the float model instead of the
    interpreter, and finds the layers that add most of the error.

    Args:
        source: What `compile` takes, an artifact, or a `Model`. Of the last two, all checksums are
            checked, and one that is wrong is a `ModelError`. They cannot be interpreted.
        inputs: A dict or an `.npz` file. Seeded ones by default, for which `dims` gives the sizes.
        expected: A dict or an `.npz` file with outputs, or with values inside an ONNX model.
        rtol, atol: A float may be off by `atol + rtol * abs(expected)`. They are 1e-3 and 1e-4 by
            default, or both 2e-2 for a 16-bit float. Integers must be equal. If neither is given
            for "int8" or "int4", an output as a whole may be off by 20% or 60% of its length.
        options: The keywords of `compile`.
    """
    if isinstance(source, Model):
        options.setdefault("executor", source._executor)
        options.setdefault("device", source.device)
    check = {
        "inputs": read_if_path("inputs", inputs),
        "expected": read_if_path("expected", expected),
        "rtol": rtol,
        "atol": atol,
    }
    given = parse(CompileOptions, options)
    if isinstance(source, Model):
        values, node, layers, report = _core.verify(source, plain_options(given), check)
    else:
        resolved, keywords = resolve(source, given)
        values, node, layers, report = _core.verify(resolved, keywords, check)
    errors = {name: error for name, error, _, _ in values}
    differing = [name for name, _, agrees, _ in values if not agrees]
    relative_errors = {name: relative for name, _, _, relative in values}
    return Verification(errors, differing, node, report, relative_errors, layers)
