"""`trivet.Graph`: the builder against NumPy and PyTorch, and imported graphs under options."""

import gc

import numpy as np
import onnxruntime
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from small_models import B, W, X, linear, model, normal
from torch.nn import functional

import trivet
from trivet import ops

A, C = normal(2, 3, 4), normal(3, 4, seed=1)
INTEGERS = np.array([[-7, 7, 0], [5, -5, 6]])


def built(function, *arrays):
    """What `function` gives for these inputs, whose first axes are symbolic."""
    graph = trivet.Graph()
    inputs = [
        graph.input(f"x{i}", (f"n{x.shape[0]}", *x.shape[1:]), x.dtype)
        for i, x in enumerate(arrays)
    ]
    graph.output("y", function(*inputs))
    return trivet.compile(graph)(*arrays)


def assert_close(got, expected):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    assert_allclose(got, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "expression",
    [
        "(a + c) * 2 - 1 / (abs(c) + 1) - (3 - a) / 4",
        "abs(a) ** 1.5 + 2**c + (-a) ** 2",
        "a // 0.3 + a % 0.7",
        "C + a - a * C",
        "a @ c.T",
        "C.T @ a",
        "((a < c) & (a >= -1) | ~(0.5 > c)) ^ (a <= 0)",
        "a[1]",
        "a[-1, ::2, None, 1:-1]",
        "a[..., ::-1][:, -2:, 3]",
        "a[5:, 2:0:-1]",
        "a.reshape(-1, 2).transpose()",
        "a.reshape((a.shape[0] * 3, 4)) / a.shape[0]",
        "a.transpose(1, -1, 0)",
        "a.sum() + a.sum(1) + a.mean((0, 2), keepdims=True).max(1) + a.min(-2)",
        "a.argmax(1) + a.argmax() + (a > 0).sum(1)",
        "(a * 3).astype(np.int32)",
    ],
)
def test_operators_are_numpys(expression):
    function = eval(f"lambda a, c: {expression}")
    assert_close(built(function, A, C), function(A, C))


@pytest.mark.parametrize("expression", ["n // 2", "n // -3", "n % 3", "-13 // (2 * n + 1)", "n**2"])
def test_integers_round_down(expression):
    function = eval(f"lambda n: {expression}")
    assert_array_equal(built(function, INTEGERS), function(INTEGERS))


@pytest.mark.parametrize("expression", ["n // 100", "n // -100", "n.sum()"])
def test_narrow_integers_do_not_overflow(expression):
    function, n = eval(f"lambda n: {expression}"), np.int8([-128, -120, 127, -100])
    assert_array_equal(built(function, n), function(n), strict=True)


IMAGE, KERNEL, BIAS = normal(2, 4, 9, 8), normal(4, 2, 3, 3, seed=1), normal(4, seed=2)
T_KERNEL, T_BIAS = torch.from_numpy(KERNEL), torch.from_numpy(BIAS)
ROW = normal(8, seed=3)
T_ROW = torch.from_numpy(ROW)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        *[
            (getattr(ops, name), getattr(torch, name))
            for name in ["exp", "erf", "tanh", "sin", "cos", "floor", "ceil", "relu", "sigmoid"]
        ],
        (lambda x: ops.log(ops.sqrt(abs(x))), lambda x: x.abs().sqrt().log()),
        (ops.gelu, functional.gelu),
        (lambda x: ops.gelu(x, True), lambda x: functional.gelu(x, approximate="tanh")),
        (ops.leaky_relu, functional.leaky_relu),
        (lambda x: ops.clip(x, high=0.5), lambda x: x.clip(max=0.5)),
        (lambda x: ops.maximum(-1, ops.minimum(x, 0.2)), lambda x: x.clip(-1, 0.2)),
        (lambda x: ops.where(x > 0, x, 2), lambda x: torch.where(x > 0, x, 2)),
        (
            lambda x: ops.where(ops.equal(ops.floor(x), 0), 1, 2),
            lambda x: 2.0 - (x.floor() == 0) * 1,
        ),
        (lambda x: ops.softmax(x, 1), lambda x: x.softmax(1)),
        (ops.log_softmax, lambda x: x.log_softmax(-1)),
        (
            lambda x: ops.einsum("bchw,w->cb", x, ROW),
            lambda x: torch.einsum("bchw,w->cb", x, T_ROW),
        ),
        (lambda x: ops.concat([x, -x], 2), lambda x: torch.cat([x, -x], 2)),
        (lambda x: ops.stack([x, -x], -1), lambda x: torch.stack([x, -x], -1)),
        (lambda x: ops.broadcast_to(x[:, :1], x.shape), lambda x: x[:, :1].expand(x.shape)),
        (
            lambda x: ops.pad(x, [(0, 0), (0, 0), (1, 2), (3, 0)], 5),
            lambda x: functional.pad(x, (3, 0, 1, 2), value=5),
        ),
        (lambda x: ops.take(x, [2, 0], 1), lambda x: x[:, [2, 0]]),
        (lambda x: ops.take(x, 7 - ops.positions(x), 3), lambda x: x.flip(3)),
        (
            lambda x: ops.linear(x, IMAGE[0, :, 0], BIAS),
            lambda x: functional.linear(x, torch.from_numpy(IMAGE[0, :, 0]), T_BIAS),
        ),
        (
            lambda x: ops.conv(x, KERNEL, BIAS, (2, 1), 1, 2, 2),
            lambda x: functional.conv2d(x, T_KERNEL, T_BIAS, (2, 1), 1, 2, 2),
        ),
        (
            lambda x: ops.conv_transpose(x, KERNEL, stride=2, padding=1),
            lambda x: functional.conv_transpose2d(x, T_KERNEL, stride=2, padding=1),
        ),
        (lambda x: ops.max_pool(x, 3, 2, 1), lambda x: functional.max_pool2d(x, 3, 2, 1)),
        (lambda x: ops.avg_pool(x, 2, padding=1), lambda x: functional.avg_pool2d(x, 2, padding=1)),
        (
            lambda x: ops.batch_norm(x, BIAS, BIAS**2, -BIAS, BIAS + 1),
            lambda x: functional.batch_norm(x, T_BIAS, T_BIAS**2, -T_BIAS, T_BIAS + 1),
        ),
        (
            lambda x: ops.layer_norm(x, ROW, -ROW),
            lambda x: functional.layer_norm(x, [8], T_ROW, -T_ROW),
        ),
        (
            lambda x: ops.attention(x, x, -x, ops.positions(x, 2) <= ops.positions(x, 2)[:, None]),
            lambda x: functional.scaled_dot_product_attention(x, x, -x, is_causal=True),
        ),
        (
            lambda x: ops.attention(x, x, x, x[..., :1], scale=0.1),
            lambda x: functional.scaled_dot_product_attention(x, x, x, x[..., :1], scale=0.1),
        ),
    ],
)
def test_functions_are_pytorchs(ours, theirs):
    assert_close(built(ours, IMAGE), theirs(torch.from_numpy(IMAGE)).numpy())


def dense():
    graph = trivet.Graph()
    x = graph.input("x", ("batch", 4))
    graph.output("y", x @ graph.param("w", W) + graph.param("b", B))
    return graph


@pytest.fixture(params=["built", "imported"])
def graph(request):
    return dense() if request.param == "built" else trivet.import_model(linear())


def test_params(graph):
    assert list(graph.params) == ["w", "b"]
    assert_array_equal(graph.params["w"], W)
    assert not graph.params["w"].flags.writeable
    graph.params["b"] = 2 * B
    assert_array_equal(trivet.compile(graph)(X), X @ W + 2 * B)
    assert_array_equal(trivet.compile(graph, params={"w": -W})(X), X @ -W + 2 * B)
    assert_array_equal(trivet.compile(graph, keep_inputs=["b"])(X, -B), X @ W - B)
    assert_array_equal(trivet.compile(graph, params={"x": X})(), X @ W + 2 * B)
    assert trivet.verify(graph, dims={"batch": 3})
    with pytest.raises(trivet.InputError, match=r'"b" has the shape \(3,\), not \(4, 3\)'):
        graph.params["b"] = W
    with pytest.raises(trivet.InputError, match='no weight "c"'):
        graph.params["c"] = W
    with pytest.raises(trivet.InputError, match=r'"w" is a weight.*keep_inputs'):
        trivet.compile(graph)(X, w=W)


def test_sizes_can_be_fixed_and_renamed(graph):
    assert trivet.compile(graph, dims={"batch": 2}).outputs[0].shape == (2, 3)
    assert trivet.compile(graph, shapes={"x": ("n", 4)}).outputs[0].shape == ("n", 3)
    assert trivet.compile(graph).outputs[0].shape == ("batch", 3)


def test_a_built_size_cannot_change():
    with pytest.raises(trivet.InputError, match=r'"x" cannot have the shape \[2,5\].*\[2,4\]'):
        trivet.compile(dense(), shapes={"x": (2, 5)})


def test_an_imported_graph_can_be_added_to(graph):
    graph.outputs = {"best": (graph.outputs["y"] + graph.input("bonus", [3])).argmax(1)}
    compiled = trivet.compile(graph, shapes={"x": (2, 4)})
    assert_array_equal(compiled.run({"x": X, "bonus": B * 99})["best"], (X @ W + B * 100).argmax(1))


def test_a_graph_outlives_its_source(tmp_path):
    path = tmp_path / "linear.onnx"
    path.write_bytes(linear().SerializeToString())
    graphs = [trivet.import_model(path), trivet.import_model(bytearray(path.read_bytes()))]
    path.write_bytes(b"")
    gc.collect()
    for graph in graphs:
        assert_array_equal(
            trivet.compile(graph, params={"b": -B}, shapes={"x": X.shape})(X), X @ W - B
        )


def test_an_exponent_is_a_weight_unless_it_became_a_product():
    text = "g (float[2,4] x) => (float[2,4] y) { y = Pow(x, p) }"
    graph = trivet.import_model(model(text, p=np.float32([2.7])))
    assert_allclose(trivet.compile(graph, params={"p": np.float32([1.5])})(X), X**1.5, rtol=1e-6)
    assert trivet.import_model(model(text, p=np.float32([2]))).params.settled == ["p"]


def test_a_weight_that_shaped_the_graph_is_not_replaced():
    text = "g (float[2,4] x) => (float[a,b] y) { y = Reshape(x, shape) }"
    graph = trivet.import_model(model(text, shape=np.array([4, 2])))
    assert not graph.params
    with pytest.raises(trivet.InputError, match='"shape" has shaped this graph'):
        trivet.compile(trivet.import_model(graph), params={"shape": np.array([8, 1])})


def test_sizes_are_fixed_inside_control_flow():
    text = """g (float[n,4] x, int64 count) => (float[m,4] y) {
        y = Loop(count, , x) <body = s (int64 i, bool go, float[k,4] h) => (bool b, float[j,4] o) {
            b = Identity(go)
            p = Add(x, w)
            o = Concat<axis = 0>(h, p)
        }>
    }"""
    proto = model(text, w=X[1])
    feed = {"x": X, "count": np.array(3)}
    (expected,) = onnxruntime.InferenceSession(proto.SerializeToString()).run(None, feed)
    assert_array_equal(trivet.compile(trivet.import_model(proto), dims={"n": 2})(**feed), expected)


def test_long_formulas_follow_their_sizes():
    graph = trivet.Graph()
    y = graph.input("x", ["n"])
    expected = x = np.arange(4000, dtype=np.float32)
    for _ in range(8):
        y, expected = y[1:-2:2], expected[1:-2:2]
    graph.output("y", y)
    compiled = trivet.compile(graph, dims={"n": 4000})
    assert compiled.outputs[0].shape == expected.shape
    assert_array_equal(compiled(x), expected)


def test_a_zoo_network_is_a_graph():
    graph = trivet.zoo.get("mlp", num_classes=3)
    assert isinstance(graph, trivet.Graph)
    assert graph.params["fc3_weight"].shape == (3, 64)
    assert trivet.compile(graph, shapes={"data": ("n", 1, 28, 28)}).outputs[0].shape == ("n", 3)


def test_the_text_parses_back():
    assert_array_equal(trivet.compile(str(dense()).encode())(X), X @ W + B)


def test_errors_name_the_layer():
    graph = dense()
    with pytest.raises(trivet.ModelError, match=r'"head" \(layer\): inner'), graph.named("head"):
        graph.outputs["y"] @ W
    with pytest.raises(trivet.ModelError, match=r"\(matmul\): inner sizes differ"):
        graph.outputs["y"] @ W


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda g, x: g.input("x", [1]), '"x" already'),
        (lambda g, x: g.param("w", W), '"w" already'),
        (lambda g, x: g.output("y", x), '"y" already'),
        (lambda g, x: g.output("z", 3), "not a value of this graph"),
        (lambda g, x: g.output("z", dense().inputs["x"]), "not a value of this graph"),
        (lambda g, x: x + dense().inputs["x"], "another graph"),
        (lambda g, x: g.input("z", [-1]), "counts and names"),
        (lambda g, x: g.input("z", [x.shape[0] + 1]), "counts and names"),
        (lambda g, x: g.input("z", [1], "complex64"), "complex64"),
        (lambda g, x: x + x.astype("int32"), "i32"),
        (lambda g, x: x.astype("int32") * 0.5, "does not fit the type int32"),
        (lambda g, x: x.astype("int32") / 2, "is for floats"),
        (lambda g, x: x[0, 0, 0], "rank 2"),
        (lambda g, x: x[:, 4], "index 4 is out of range for an axis of 4"),
        (lambda g, x: x[:, -5], "index -5 is out of range"),
        (lambda g, x: x + None, "not None"),
        (lambda g, x: ops.where(x == 0, x, x), "where was given an argument of a wrong kind"),
        (lambda g, x: g.output(0, x), "should be a string"),
        (lambda g, x: x[[0, 1]], "ops.take"),
        (lambda g, x: x.sum(2), "axis 2"),
        (lambda g, x: x[0].reshape(5), "reshape"),
        (lambda g, x: bool(x > 0), "ops.where"),
        (lambda g, x: ops.relu(X), "no operand is a value"),
        (lambda g, x: ops.max_pool(x[None], (2, 2)), "each spatial axis"),
        (lambda g, x: trivet.compile(trivet.Graph()), "no outputs"),
    ],
)
def test_mistakes(mistake, message):
    graph = dense()
    with pytest.raises(trivet.Error, match=message) as raised:
        mistake(graph, graph.inputs["x"])
    assert not isinstance(raised.value, trivet.InternalError)
    assert_array_equal(trivet.compile(graph)(X), X @ W + B)
