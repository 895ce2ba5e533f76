"""MXNet's functions at the values that a short identity would miss."""

import numpy as np
import pytest
from mxnet_files import symbol

import trivet


def answer(op, *operands):
    names = ["a", "b"][: len(operands)]
    inputs = dict(zip(names, operands, strict=True))
    model = trivet.compile(
        symbol(*names, (op, "y", " ".join(names), {})),
        shapes={name: x.shape for name, x in inputs.items()},
        dtypes={name: x.dtype for name, x in inputs.items()},
        params={},
    )
    return model(**inputs)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exact_values(dtype):
    whole = np.arange(-37, 39)
    for op, powers in [("log2", 2.0**whole), ("log10", [float(f"1e{n}") for n in whole])]:
        np.testing.assert_array_equal(answer(op, np.array(powers, dtype)), whole)
    roots = np.append(np.arange(-255, 256), np.inf).astype(dtype)
    np.testing.assert_array_equal(answer("cbrt", roots * roots * roots), roots)


@pytest.mark.parametrize(("dtype", "power"), [(np.float32, 100), (np.float64, 1000)])
def test_a_hypotenuse_whose_square_does_not_fit(dtype, power):
    unit = np.array([2.0**-power, 1, 2.0**power, 0, np.inf], dtype)
    np.testing.assert_array_equal(answer("broadcast_hypot", 3 * unit, -4 * unit), 5 * unit)


def test_mxnet_defines_a_remainder_over_zero():
    a, b = np.int32([7, -7, 7]), np.int32([0, 3, -3])
    np.testing.assert_array_equal(answer("broadcast_mod", a, b), [0, 2, -2])
