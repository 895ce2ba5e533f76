"""The random operators: their distributions, and what decides the numbers that they draw."""

import math
import os
import pickle
import subprocess

import numpy as np
import onnx
import pytest
from onnx_cases import assert_same, f32, make_model, noise

import trivet

N = 100_000


def run(nodes, inputs=None, outputs=("y",), **options):
    inputs = inputs or {}
    model = make_model(nodes, inputs, outputs=outputs, opset=22)
    return trivet.compile(model, seed=0, **options)(*inputs.values())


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


def test_a_nodes_seed_decides():
    nodes = """a = RandomUniform<shape=[9], seed=1.0>() b = RandomUniform<shape=[9], seed=1.0>()
               c = RandomUniform<shape=[9], seed=2.0>()"""
    a, b, c = run(nodes, outputs="abc")
    np.testing.assert_array_equal(a, b)
    assert (a != c).all()
    np.testing.assert_array_equal(run(nodes, outputs="abc", opt_level=0), [a, b, c])


def test_like_an_input_of_any_size():
    nodes = "y = RandomNormalLike(x) z = RandomUniformLike<dtype=1>(x)"
    model = trivet.compile(
        make_model(nodes, {"x": (np.float16, ["n", 3])}, outputs=("y", "z")), seed=0
    )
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
    model = trivet.compile(source, seed=0)
    y, mask = model(x, f32(0.75), np.array(True))
    assert_frequency(mask, 0.25)
    assert_same(y, x * mask * 4)
    y, mask = model(x, f32(0.75), np.array(False))
    assert mask.all()
    assert_same(y, x, rtol=0, atol=0)


NOISY = make_model("r = RandomNormalLike(x)  y = Add(x, r)", {"x": (np.float32, ["n"])})
ZEROS = np.zeros(8, np.float32)


def draws(model, runs=3):
    """What the next runs give, all of which must differ."""
    numbers = np.array([model(ZEROS) for _ in range(runs)])
    assert np.unique(numbers).size == numbers.size
    return numbers


@pytest.mark.parametrize("executor", ["graph", "vm"])
def test_each_run_and_each_model_draws_fresh_numbers(executor):
    first, second = (draws(trivet.compile(NOISY, executor=executor)) for _ in range(2))
    assert not np.isin(first, second).any()


def test_a_seed_makes_a_sequence_of_runs_repeatable(tmp_path):
    model = trivet.compile(NOISY, seed=7)
    model.benchmark({"x": ZEROS}, repeat=1, min_repeat_ms=0)
    expected = draws(model)
    model.save(path := tmp_path / "noisy.trivet")
    session = trivet.InferenceSession(NOISY, seed=7)
    for again in (
        trivet.compile(NOISY, seed=7, opt_level=0),
        trivet.load(path, seed=7),
        trivet.load(path).with_seed(7),
        pickle.loads(pickle.dumps(model)),
        lambda x: session.run(None, {"x": x})[0],
    ):
        np.testing.assert_array_equal(draws(again), expected)
    for other in (trivet.load(path), model.with_seed(8)):
        assert not np.isin(draws(other), expected).any()
    np.savez(tmp_path / "in.npz", x=ZEROS)
    call = ["trivet", "run", path, "-i", "in.npz", "-o", "out.npz", "--seed", "7"]
    subprocess.run(call, cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["y"], expected[0])


@pytest.mark.parametrize("seed", [-1, 2**64, 0.5, "7"])
def test_a_bad_seed(seed):
    with pytest.raises(trivet.InputError, match="seed should be"):
        trivet.compile(NOISY, seed=seed)


def test_a_nodes_seed_gives_one_sequence_of_runs():
    source = make_model("y = RandomUniformLike<seed=3.0>(x)", {"x": ZEROS})
    np.testing.assert_array_equal(draws(trivet.compile(source)), draws(trivet.compile(source)))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_workers_draw_their_own_numbers():
    model = trivet.compile(NOISY)
    model(ZEROS)
    readable, writable = os.pipe()
    if (child := os.fork()) == 0:
        os.write(writable, model(ZEROS).tobytes())
        os._exit(0)
    os.waitpid(child, 0)
    os.close(writable)
    with os.fdopen(readable, "rb") as pipe:
        assert (np.frombuffer(pipe.read(), np.float32) != model(ZEROS)).all()


def test_loops_and_functions_draw_afresh():
    source = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 18, "own": 1]>
        g (float[8] x) => (float[4,8] y) <int64 two = {2}> {
            rows = Loop(two, "") <body = b (int64 i, bool c) => (bool d, float[2,8] both) {
                d = Identity(c)  p = own.Draw()  q = own.Draw()  both = Concat<axis=0>(p, q)
            }>
            y = Flatten<axis=2>(rows)
        }
        <domain: "own", opset_import: ["": 18]>
        Draw () => (r) { r = RandomNormal<shape=[1,8]>() }""")
    assert draws(trivet.compile(source)).shape == (3, 4, 8)
    assert trivet.verify(source)


def test_callers_never_see_what_makes_runs_differ():
    graph = trivet.import_model(NOISY)
    graph.outputs["y"] += graph.input("more", (1,))
    assert list(graph.inputs) == ["x", "more"]
    model = trivet.compile(graph, dims={"n": 8})
    assert [x.name for x in model.inputs] == list(model.sample_inputs()) == ["x", "more"]
    assert (model(ZEROS, f32([100])) > 90).all()
    assert trivet.verify(graph, dims={"n": 8})
    with pytest.raises(trivet.InputError, match=r'its inputs are: "x", "more"$'):
        model.run({"other": ZEROS})
