"""How alike vectors are, by the measures of `sentence-transformers`. More is more alike."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trivet._errors import InputError

Floats = NDArray[np.float32]

_ORDERS = {"euclidean": 2, "manhattan": 1}


def unit(rows: Floats) -> Floats:
    lengths: Floats = np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
    return rows / lengths


def of_all(measure: str, a: Any, b: Any) -> Floats:
    a, b = _operands(measure, a, b)
    if measure not in _ORDERS:
        return np.asarray(a @ b.T)
    rows = [-np.linalg.norm(row - b, _ORDERS[measure], axis=1) for row in a]
    return np.array(rows, np.float32).reshape(len(a), len(b))


def of_pairs(measure: str, a: Any, b: Any) -> Floats:
    a, b = _operands(measure, a, b)
    if len(a) != len(b) and 1 not in (len(a), len(b)):
        raise InputError(f"{len(a)} vectors cannot be paired with {len(b)}")
    if measure not in _ORDERS:
        return np.asarray((a * b).sum(axis=1))
    return np.asarray(-np.linalg.norm(a - b, _ORDERS[measure], axis=1))


def _operands(measure: str, *both: Any) -> tuple[Floats, Floats]:
    if measure not in ("cosine", "dot", "dot_product", *_ORDERS):
        raise InputError(
            f"similarity_fn_name should be cosine, dot, euclidean or manhattan: {measure!r}"
        )
    a, b = (np.atleast_2d(np.asarray(x, np.float32)) for x in both)
    if a.ndim != 2 or a.shape[1:] != b.shape[1:]:
        raise InputError(f"vectors of the shapes {a.shape} and {b.shape} cannot be compared")
    return (unit(a), unit(b)) if measure == "cosine" else (a, b)
