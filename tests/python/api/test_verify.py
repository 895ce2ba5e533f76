"""`trivet.verify`. The command's own tests are in test_cli.py."""

import numpy as np
import pytest
from onnx_cases import f32, i64, make_model
from small_models import TABLE, B, W, X, embedding, identity, layers, linear, model, normal

import trivet

Y = X @ W + B


# Its square is a denormal, which `fast_math` flushes to 0 and the interpreter keeps.
TINY = f32([1, 1e-20])


@pytest.mark.parametrize("options", [{}, {"opt_level": 0}, {"executor": "vm"}])
def test_a_network_agrees_with_the_interpreter(options):
    result = trivet.verify(layers(3), {"x0": normal(5, 200)}, **options)
    assert result
    assert (result.differing, result.node) == ([], None)
    assert 0 < result.errors["x3"] < 1e-5
    assert str(result).startswith('Against the interpreter:\n  "x3": agrees')


def test_inputs_are_seeded_or_converted():
    assert trivet.verify(embedding(), dims={"n": 3})
    assert trivet.verify(embedding(), {"ids": np.array([1, -1], np.int32)})
    assert trivet.verify(linear(), {"x": X.astype(np.float64)})
    assert trivet.verify("zoo:mlp")
    with pytest.raises(trivet.InputError, match=r'"n".*dims'):
        trivet.verify(embedding())


def test_names_the_first_node_that_differs():
    nodes = "a = Neg(x)  b = Mul(a, a)  c = Log(b)  y = Abs(c)  z = Relu(x)"
    source = make_model(nodes, {"x": TINY}, outputs=("y", "z"))
    result = trivet.verify(source, {"x": TINY}, fast_math=True)
    assert not result
    assert (result.differing, result.node, result.errors["z"]) == (["y"], "c", 0)
    assert str(result).endswith('The first to differ is node "c" (Log).')
    assert trivet.verify(source, {"x": TINY}, atol=0, fast_math=True).node == "b"


def test_finds_a_difference_that_storing_a_value_would_hide():
    """Two biases are added up first, so the large one does not round the product away."""
    nodes = "a = Abs(x)  b = MatMul(a, w)  c = Add(b, up)  d = Add(c, down)  e = Neg(d)  y = Abs(e)"
    inputs = {"x": f32([[1, 1]])}
    source = make_model(
        nodes, inputs, {"w": np.ones((2, 2), "f"), "up": f32(1e9), "down": f32(-1e9)}
    )
    result = trivet.verify(source, inputs)
    assert (result.errors, result.node) == ({"y": 2}, "b")
    assert "(MatMul), when it is merged with what follows it" in str(result)
    assert trivet.verify(source, inputs, opt_level=1)


def test_a_branch_counts_as_one_node():
    source = model("""g (bool c, float[n] x) => (float[n] y) {
        a = If(c) <then_branch = t () => (float[n] p) { s = Mul(x, x)  p = Log(s) },
                   else_branch = e () => (float[n] q) { q = Abs(x) }>
        y = Abs(a)
    }""")
    assert trivet.verify(source, {"x": TINY, "c": np.array(True)}, fast_math=True).node == "a"
    assert trivet.verify(source, {"x": TINY, "c": np.array(False)}, fast_math=True)


def test_against_expected_outputs(tmp_path):
    np.savez(tmp_path / "in.npz", x=X)
    np.savez(tmp_path / "out.npz", y=Y.astype(np.float64))
    assert trivet.verify(linear(), tmp_path / "in.npz", expected=tmp_path / "out.npz")
    wrong = Y.copy()
    wrong[1, 2] += 0.5
    result = trivet.verify(linear(), {"x": X}, expected={"y": wrong})
    assert (result.errors, result.differing, result.node) == ({"y": 0.5}, ["y"], "y")
    assert f"1 of 6 elements is off, and [1,2] is {Y[1, 2]:g}, not {wrong[1, 2]:g}" in str(result)
    assert trivet.verify(linear(), {"x": X}, expected={"y": wrong}, rtol=0, atol=0.5)
    assert trivet.verify(linear(), {"x": X}, expected={"y": wrong}, rtol=0.1, atol=0)


def test_expected_inner_values_narrow_a_difference_down():
    source = make_model("c = Neg(x)  b = Relu(c)  a = Exp(b)  y = Sqrt(a)", {"x": X})
    b = np.abs(-X)  # The mistake.
    expected = {"c": -X, "b": b, "a": np.exp(b), "y": np.sqrt(np.exp(b))}
    result = trivet.verify(source, {"x": X}, expected=expected)
    assert (sorted(result.differing), result.node) == (["a", "b", "y"], "b")


@pytest.mark.parametrize(
    ("actual", "expected", "agrees"),
    [
        (f32([np.nan, np.inf, -0.0]), f32([np.nan, np.inf, 0]), True),
        (f32([np.nan]), f32([1]), False),
        (f32([1]), f32([np.nan]), False),
        (f32([1]), f32([np.inf]), False),
        (f32([np.inf]), f32([-np.inf]), False),
        (f32([1, 1]), f32([[1, 1]]), False),
        (f32([]), f32([]), True),
        (i64([2**62]), i64([2**62 + 1]), False),
        (i64([-1]), np.array([2**64 - 1], np.uint64), False),
        (i64([7]), np.array([7], np.uint8), True),
        (np.array([True]), np.array([False]), False),
    ],
)
def test_what_counts_as_equal(actual, expected, agrees):
    source = identity(actual.dtype, ["n"])
    assert bool(trivet.verify(source, {"x": actual}, expected={"y": expected})) == agrees


def test_an_artifact(tmp_path):
    path = tmp_path / "embedding.trivet"
    compiled = trivet.compile(embedding())
    compiled.save(path)
    inputs = {"ids": i64([3, 1])}
    for source in (path, compiled):
        assert str(trivet.verify(source)) == "All checksums match."
        assert trivet.verify(source, inputs, expected={"y": TABLE[[3, 1]]})
        assert not trivet.verify(source, inputs, expected={"y": TABLE[[1, 3]]})
    with pytest.raises(trivet.InputError, match="no graph to interpret"):
        trivet.verify(path, inputs)
    with pytest.raises(trivet.InputError, match="compiled already"):
        trivet.verify(path, opt_level=1)

    content = bytearray(path.read_bytes())
    content[content.index(TABLE.tobytes())] ^= 1
    (tmp_path / "damaged.trivet").write_bytes(content)
    trivet.load(tmp_path / "damaged.trivet")  # Loading does not read the weights.
    with pytest.raises(trivet.ModelError, match="weights section does not match its checksum"):
        trivet.verify(tmp_path / "damaged.trivet")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"expected": {"nope": Y}}, 'names "nope", but the outputs are "y"'),
        ({"expected": {}}, "is empty"),
        ({"rtol": -1}, "a tolerance cannot be -1"),
        ({"atol": "small"}, "atol should be a number"),
    ],
)
def test_mistakes(keywords, message):
    with pytest.raises(trivet.InputError, match=message):
        trivet.verify(linear(), {"x": X}, **keywords)
