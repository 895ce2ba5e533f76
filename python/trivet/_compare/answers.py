"""What it means for two engines to agree."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

TOLERANCE = 1e-4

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
