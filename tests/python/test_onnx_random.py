"""The random operators: their distributions, and what decides the numbers that they draw."""

import math

import numpy as np
import pytest
from onnx_cases import assert_same, f32, make_model, noise

import trivet

N = 100_000


def run(nodes, inputs=None, outputs=("y",), **options):
    inputs = inputs or {}
    model = make_model(nodes, inputs, outputs=outputs, opset=22)
    return trivet.compile(model, **options)(*inputs.values())


def assert_uniform(x):
    """Kolmogorov and Smirnov's test, which a true sample fails once in a thousand."""
    assert np.abs(np.sort(x) - (np.arange(x.size) + 0.5) / x.size).max() < 1.95 / x.size**0.5


def assert_frequency(hits, chance):
    assert abs(hits.mean() - chance) <= 4 * (chance * (1 - chance) / hits.size) ** 0.5


@pytest.mark.parametrize(("number", "dtype"), [(1, np.float32), (11, np.float64)])
def test_distributions(number, dtype):
    common = f"shape=[{N}], dtype={number}"
    nodes = f"""y = RandomUniform<{common}, low=-1.0, high=3.0>()
                z = RandomNormal<{common}, mean=5.0, scale=2.0>()"""
    y, z = run(nodes, outputs=("y", "z"))
    assert y.dtype == z.dtype == dtype
    assert_uniform((y + 1) / 4)
    assert_uniform((1 + np.vectorize(math.erf)((z - 5) / 8**0.5)) / 2)
    correlations = np.corrcoef([y[1:], y[:-1], z[1:], z[:-1]]) - np.eye(4)
    assert np.abs(correlations).max() < 4 / N**0.5


def test_the_seed_decides():
    nodes = """a = RandomUniform<shape=[9], seed=1.0>() b = RandomUniform<shape=[9], seed=1.0>()
               c = RandomUniform<shape=[9], seed=2.0>()"""
    a, b, c = run(nodes, outputs="abc")
    np.testing.assert_array_equal(a, b)
    assert (a != c).all()
    np.testing.assert_array_equal(run(nodes, outputs="abc", opt_level=0), [a, b, c])


def test_like_an_input_of_any_size():
    nodes = "y = RandomNormalLike(x) z = RandomUniformLike<dtype=1>(x)"
    model = trivet.compile(make_model(nodes, {"x": (np.float16, ["n", 3])}, outputs=("y", "z")))
    for n in (0, 1, 11):
        y, z = model(np.zeros((n, 3), np.float16))
        assert (y.dtype, y.shape, z.dtype, z.shape) == (np.float16, (n, 3), np.float32, (n, 3))
        assert np.unique(z).size == z.size


def test_bernoulli():
    chances = f32([0, 0.3, 1])
    y = run("y = Bernoulli<dtype=9>(x)", {"x": np.tile(chances, (N, 1))})
    for hits, chance in zip(y.T, chances, strict=True):
        assert_frequency(hits, chance)


def test_multinomial():
    chances = np.array([[0, 0.2, 0.8, 0], [0.25, 0.25, 0, 0.5]])
    with np.errstate(divide="ignore"):
        y = run(f"y = Multinomial<sample_size={N}>(x)", {"x": f32(np.log(chances) + 500)})
    assert (y.dtype, y.shape) == (np.int32, (2, N))
    for (row, kind), chance in np.ndenumerate(chances):
        assert_frequency(y[row] == kind, chance)


def test_dropout_is_told_at_run_time_whether_it_trains():
    x = noise(N)
    inputs = {"x": x, "ratio": f32(0), "training": np.array(True)}
    source = make_model("y, mask = Dropout(x, ratio, training)", inputs, outputs=("y", "mask"))
    model = trivet.compile(source)
    y, mask = model(x, f32(0.75), np.array(True))
    assert_frequency(mask, 0.25)
    assert_same(y, x * mask * 4)
    y, mask = model(x, f32(0.75), np.array(False))
    assert mask.all()
    assert_same(y, x, rtol=0, atol=0)
