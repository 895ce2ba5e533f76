"""What it means for two engines to agree."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

TOLERANCE = 1e-4
# Once activations are rounded, a last bit can move one by a step, and each layer spreads that.
ROUGH_TOLERANCE = 0.6
# Beside narrow weights, an engine may round activations too, but finely: by the block.
NARROW_WEIGHTS_TOLERANCE = 0.1

# Says how outputs differ from the expected ones, or gives None if they agree.
Criterion = Callable[[Sequence[ArrayLike], Sequence[ArrayLike]], str | None]


def tolerance_for(precision: str | None, fast_math: bool) -> float:
    """What Trivet's options may cost, against a baseline in fp32, summed over many layers."""
    if precision in ("fp16", "bf16"):
        # Rounding its weights moves ALBERT-base by 1.7e-2 and 8.2e-2, in ONNX Runtime too.
        return 3e-2 if precision == "fp16" else 0.15
    return 1e-3 if fast_math else TOLERANCE


def disagreement(
    outputs: Sequence[ArrayLike], expected: Sequence[ArrayLike], tolerance: float = TOLERANCE
) -> str | None:
    """Says how `outputs` differ from `expected`, or gives None if they agree.

    Floats agree within `tolerance` of their output's largest magnitude; all else must be equal.
    """
    if len(outputs) != len(expected):
        return f"there are {len(outputs)} outputs, not {len(expected)}"
    for index, (got, wanted) in enumerate(zip(outputs, expected, strict=True)):
        if fault := _difference(np.asarray(got), np.asarray(wanted), tolerance):
            return f"output {index} {fault}"
    return None


def relative_error(outputs: Sequence[ArrayLike], expected: Sequence[ArrayLike]) -> float:
    """The length of the difference over that of what was expected, for the worst float output."""
    errors = [0.0]
    for got, wanted in zip(map(np.asarray, outputs), map(np.asarray, expected), strict=True):
        if got.shape != wanted.shape:
            return math.inf
        if wanted.dtype.kind == "f" and not np.array_equal(got, wanted, equal_nan=True):
            exact = wanted.astype(np.float64)
            errors.append(float(np.linalg.norm(got - exact) / np.linalg.norm(exact)))
    return float(np.max(errors))


def rough_disagreement(
    outputs: Sequence[ArrayLike], expected: Sequence[ArrayLike], tolerance: float = ROUGH_TOLERANCE
) -> str | None:
    """The criterion for quantised models. It tells only rounding from a wrong answer."""
    if len(outputs) != len(expected):
        return f"there are {len(outputs)} outputs, not {len(expected)}"
    error = relative_error(outputs, expected)
    return None if error <= tolerance else f"an output is off by {error:.0%} of its length"


def criterion_for(operators: Iterable[str]) -> Criterion | None:
    """The criterion that a model with these operators needs, if they make it a quantised one."""
    names = set(operators)
    if any(name == "QuantizeLinear" or name.startswith("DynamicQuantize") for name in names):
        return rough_disagreement
    if names & {"DequantizeLinear", "MatMulNBits"}:
        return partial(rough_disagreement, tolerance=NARROW_WEIGHTS_TOLERANCE)
    return None


def _difference(got: NDArray[Any], wanted: NDArray[Any], tolerance: float) -> str | None:
    if got.shape != wanted.shape:
        return f"has shape {got.shape}, not {wanted.shape}"
    if wanted.dtype.kind != "f":
        return None if np.array_equal(got, wanted) else "has other values"
    finite = np.isfinite(wanted)
    if not np.array_equal(got[~finite], wanted[~finite], equal_nan=True):
        return "has its infinities or NaNs elsewhere"
    error = np.abs(got[finite] - wanted[finite]).max(initial=0)
    largest = np.abs(wanted[finite]).max(initial=0)
    if error <= tolerance * largest:
        return None
    return f"is off by {error:.3g}, and its largest value is {largest:.3g}"
