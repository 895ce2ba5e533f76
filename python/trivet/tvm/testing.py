"""`tvm.testing`."""

import numpy as np
from numpy.typing import ArrayLike

from trivet.tvm._advice import advise

__getattr__ = advise(__name__)


def assert_allclose(
    actual: ArrayLike, desired: ArrayLike, rtol: float = 1e-7, atol: float = 1e-7
) -> None:
    """NumPy's, but the shapes must be equal too."""
    np.testing.assert_equal(np.shape(actual), np.shape(desired), "the shapes differ")
    np.testing.assert_allclose(np.asarray(actual), np.asarray(desired), rtol, atol)
