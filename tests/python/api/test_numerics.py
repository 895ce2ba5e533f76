"""Long sums, values that are not finite, denormals and integer division, against PyTorch."""

import numpy as np
import pytest
import torch
from onnx_cases import assert_same, f32, i64, make_model, noise
from torch.nn import functional
from torch_cases import Lambda

import trivet


def run(nodes, inputs, weights=None, **options):
    return trivet.compile(make_model(nodes, inputs, weights), **options)(**inputs)


@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 1), (0, 2)])
def test_the_mean_of_a_large_image(axes):
    y = run("y = ReduceMean(x, a)", {"x": np.full((2048, 2048, 3), 0.1, "f")}, {"a": i64(axes)})
    np.testing.assert_allclose(y, 0.1, rtol=2e-6)


def test_an_instance_norm_after_a_convolution():
    x = noise(1, 3, 1024, 1024) * 0.1 + 1
    weights = {"w": np.abs(noise(4, 3, 1, 1)), "s": np.ones(4, "f"), "b": np.zeros(4, "f")}
    y = run("c = Conv(x, w)  y = InstanceNormalization(c, s, b)", {"x": x}, weights)
    image = functional.conv2d(torch.tensor(x).double(), torch.tensor(weights["w"]).double())
    np.testing.assert_allclose(y, functional.instance_norm(image), rtol=0, atol=3e-5)


def test_a_product_of_millions_of_terms():
    x = np.full((1, 6_000_000), 0.1, "f")
    np.testing.assert_allclose(run("y = MatMul(a, b)", {"a": x, "b": x.T}), 60_000, rtol=1e-5)


def test_many_updates_to_one_place():
    inputs = {"t": f32([0, 1]), "i": np.zeros(2**21, np.int64), "u": np.full(2**21, 0.1, "f")}
    y = run('y = ScatterElements<reduction="add">(t, i, u)', inputs)
    assert_same(y, f32([0.1 * 2**21, 1]), rtol=1e-6)


def test_a_pool_that_moves_before_its_convolution_does_not_overflow():
    x, w = noise(1, 128, 8, 8), noise(128, 128, 1, 1) / 200
    x[0, 0, :4, :4] = -3.4e38
    nodes = "c = Conv(x, w)  y = AveragePool<kernel_shape=[2,2], strides=[2,2]>(c)"
    expected = functional.avg_pool2d(functional.conv2d(torch.tensor(x), torch.tensor(w)), 2)
    assert_same(run(nodes, {"x": x}, {"w": w}), expected.numpy())


@pytest.mark.parametrize("outlier", [np.nan, np.inf, -3.4e38, -9999e3])
@pytest.mark.parametrize("groups", [1, 16])
def test_an_outlier_stays_in_its_window_and_its_group(outlier, groups):
    x, w = noise(1, 64, 28, 28), noise(64, 64 // groups, 3, 3) / 20
    x[0, 5, 9, 14] = x[0, 63, 27, 0] = outlier
    nodes = f"y = Conv<pads=[1,1,1,1], group={groups}>(x, w)"
    expected = functional.conv2d(
        torch.tensor(x).double(), torch.tensor(w).double(), padding=1, groups=groups
    )
    assert_same(run(nodes, {"x": x}, {"w": w}), expected.float().numpy(), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("scale", "outlier"), [(1e-6, -99), (1e-12, 1e-6), (1, -9999), (0, 1)])
@pytest.mark.parametrize("dilation", [1, 2])
def test_each_pixel_is_accurate_by_its_own_measure(scale, outlier, dilation):
    x, w = noise(1, 64, 30, 30) * np.float32(scale), noise(64, 64, 3, 3) / 20
    x[0, 5, 9, 14] = x[0, 63, 29, 0] = outlier
    nodes = f"y = Conv<pads=[1,1,1,1], dilations=[{dilation},{dilation}]>(x, w)"
    expected = functional.conv2d(
        torch.tensor(x).double(), torch.tensor(w).double(), padding=1, dilation=dilation
    ).numpy()
    error = np.linalg.norm(run(nodes, {"x": x}, {"w": w}) - expected, axis=1)
    assert (error <= 1e-4 * np.linalg.norm(expected, axis=1)).all()


@pytest.mark.parametrize("outlier", [-9999, -1e7, -1e9])
def test_an_outlier_in_a_corner_spares_the_channels_that_give_it_no_weight(outlier):
    x, w = noise(1, 64, 13, 13), noise(64, 64, 3, 3) / 20
    x[0, 5, 12, 12], w[::3, 5, 1, 1] = outlier, 0
    expected = functional.conv2d(torch.tensor(x).double(), torch.tensor(w).double(), padding=1)
    y = run("y = Conv<pads=[1,1,1,1]>(x, w)", {"x": x}, {"w": w})
    assert_same(y[0, ::3, 12, 12], expected.float().numpy()[0, ::3, 12, 12], atol=1e-4)


def assert_as_exact_as_direct_sums(x, w):
    """Errors are measured by the terms of each sum, and by 1 where those are smaller."""
    pad = w.shape[-1] // 2
    y = run(f"y = Conv<pads={[pad] * 4}>(x, w)", {"x": x}, {"w": w})
    x, w = torch.tensor(x).double(), torch.tensor(w).double()
    size = functional.conv2d(x.abs(), w.abs(), padding=pad).numpy()
    error = np.abs(y - functional.conv2d(x, w, padding=pad).numpy())
    assert (error / np.maximum(size, 1)).max() < 1e-4


def pruned_weights(channels, taps):
    kept = np.random.default_rng(0).random((64, 1, taps, taps)) < 0.4
    return noise(64, channels, taps, taps) / 20 * kept


LAYERS = [(64, 5, 28), (64, 3, 28), (8, 3, 57)]
NO_DATA = {
    "element": np.s_[0, 5, 12, 12],
    "pixel": np.s_[0, :, 12, 12],
    "line": np.s_[0, :, 12],
    "patch": np.s_[0, :, 7:20, 7:20],
    "border": np.s_[0, :, :, :13],
    "band": np.s_[0, 5],
    "scattered": np.s_[0, 5, ::3, ::2],
}


@pytest.mark.parametrize("where", NO_DATA)
@pytest.mark.parametrize(("channels", "taps", "size"), LAYERS)
@pytest.mark.parametrize(("scale", "outlier"), [(1, -9999), (1, -1e7), (0, 1e9)])
def test_no_data_spares_the_channels_that_give_it_no_weight(
    where, channels, taps, size, scale, outlier
):
    x, w = noise(1, channels, size, size) * np.float32(scale), pruned_weights(channels, taps)
    x[NO_DATA[where]] = outlier
    assert_as_exact_as_direct_sums(x, w)


def test_a_convolutions_nan_weight_meets_an_image_of_zeros():
    x, w = np.zeros((1, 64, 28, 28), "f"), noise(64, 64, 3, 3)
    w[7, 0, 1, 1] = np.nan
    y = run("y = Conv<pads=[1,1,1,1]>(x, w)", {"x": x}, {"w": w})
    assert np.isnan(y[0, 7]).all()
    assert not np.delete(y, 7, axis=1).any()


@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_a_weight_that_is_not_finite_meets_zeros(special):
    x, w = noise(1, 2048), noise(512, 2048)
    x[0, 7], w[300, 7] = -1, special
    y = run("r = Relu(x)  y = Gemm<transB=1>(r, w)", {"x": x}, {"w": w})
    assert np.flatnonzero(np.isnan(y)).tolist() == [300]


def test_a_scale_is_not_folded_into_weights_that_it_would_overflow():
    weights = {"w": np.full((2, 2), 1e35, "f"), "s": f32(1e5)}
    y = run("p = MatMul(x, w)  y = Mul(p, s)", {"x": f32([[1e-15, 1e-15]])}, weights)
    assert_same(y, f32([[2e25, 2e25]]))


@pytest.mark.parametrize(
    ("nodes", "x", "expected"),
    [
        ("d = Add(x, tiny)  y = Div(x, d)", [0, 1e-40, 1], [0, 0.5, 1]),
        ("d = Add(x, tiny)  y = Log(d)", [0], [-92.10341]),
        ("e = Exp(x)  y = Log(e)", [-90, -np.inf], [-90, -np.inf]),
        ("s = Mul(x, x)  y = Sqrt(s)", [1e-20], [1e-20]),
        ("y = Sign(x)", [1e-40, -1e-45], [1, -1]),
        ("y = MatMul(x, tinies)", [[1e38]], [[0.01] * 20]),
    ],
)
def test_denormals_are_numbers(nodes, x, expected):
    weights = {"tiny": f32(1e-40), "tinies": np.full((1, 20), 1e-40, "f")}
    assert_same(run(nodes, {"x": f32(x)}, weights), f32(expected), atol=0)


def test_denormals_do_not_depend_on_the_callers_mode():
    x = f32([1e-40])
    source = make_model("y = Add(x, same)", {"x": x}, {"same": x})
    torch.set_flush_denormal(True)
    try:
        y = trivet.compile(source)(x)
        assert x + x == 0
    finally:
        torch.set_flush_denormal(False)
    assert y == x + x != 0


def test_fast_math_flushes_denormals():
    assert run("y = Add(x, x)", {"x": f32([1e-40])}, fast_math=True) == 0


@pytest.mark.parametrize("operator", ["Div", "Mod", "Mod<fmod=1>"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64])
@pytest.mark.parametrize("constants", ["", "b", "ab"])
def test_integer_division_by_zero(operator, dtype, constants):
    operands = {"a": np.array([6, 7, 8], dtype), "b": np.array([3, 0, 1], dtype)}
    weights = {name: operands.pop(name) for name in constants}
    model = trivet.compile(make_model(f"y = {operator}(a, b)", operands, weights))
    with pytest.raises(trivet.InputError, match=r'node "y" \(...\): integer division by zero'):
        model(**operands)


def test_a_size_over_zero():
    nodes = "s = Shape(x)  n = Div(six, s)  y = ConstantOfShape(n)"
    model = trivet.compile(make_model(nodes, {"x": (np.float32, ["n"])}, {"six": i64([6])}))
    assert model(noise(2)).shape == (3,)
    with pytest.raises(trivet.InputError, match="integer division by zero"):
        model(noise(0))


@pytest.mark.parametrize(
    "formula",
    [
        lambda x, n, m: x + n // m,
        lambda x, n, m: x * (1 + n % m),
        lambda x, n, m: x[: n // m],
        lambda x, n, m: x[n % m],
    ],
)
@pytest.mark.parametrize("source", ["builder", "text", "pytorch"])
def test_a_size_over_an_empty_axis(formula, source):
    def function(x, y):
        return formula(x, x.shape[0], y.shape[0])

    x, y = noise(7), noise(3)
    graph = trivet.Graph()
    graph.output("o", function(graph.input("x", ["n"]), graph.input("y", ["m"])))
    if source == "text":
        lines = str(graph).splitlines()
        graph = "\n".join(line for line in lines if "divided" not in line).encode()
    elif source == "pytorch":
        free = {0: torch.export.Dim.DYNAMIC}
        graph = torch.export.export(
            Lambda(function), (torch.tensor(x), torch.tensor(y)), dynamic_shapes=((free, free),)
        )
        graph.range_constraints.clear()  # Or these would refuse the size.
    model = trivet.compile(graph)
    assert_same(model(x, y), function(x, y))
    with pytest.raises(trivet.InputError, match="cannot be divided by 0"):
        model(x, noise(0))


def test_a_true_division_by_a_size_from_data():
    module = Lambda(lambda x: x + x.shape[0] / x.nonzero().shape[0])
    model = trivet.compile(module, example_inputs=torch.ones(3))
    assert_same(model(f32([0, 1, 1])), f32([1.5, 2.5, 2.5]))
    with pytest.raises(trivet.InputError, match="divided by 0"):
        model(f32([0, 0, 0]))


def test_a_division_by_zero_that_no_run_reaches():
    nodes = """y = If(c) <then_branch = t () => (int64[1] p) { p = Div(one, zero) },
                          else_branch = e () => (int64[1] q) { q = Neg(one) }>"""
    weights = {"one": i64([1]), "zero": i64([0])}
    model = trivet.compile(make_model(nodes, {"c": np.array(True)}, weights))
    assert model(np.array(False)) == -1
    with pytest.raises(trivet.InputError, match="division by zero"):
        model(np.array(True))


def test_composites_divide_by_no_zero_of_their_own():
    assert_same(run("y = Pow(x, e)", {"x": i64([0, 0, -1]), "e": i64([0, 2, -3])}), i64([1, 0, -1]))
    assert_same(run("y = ReduceMean(x)", {"x": i64([])}), i64([0]))


@pytest.mark.parametrize(
    ("given", "declared", "large"), [("f", "e", 1e5), ("d", "e", -65520), ("d", "f", 1e39)]
)
def test_a_float_that_would_round_to_infinity_is_refused(given, declared, large):
    source = make_model("y = Add(x, w)", {"x": np.zeros(3, declared)}, {"w": np.zeros(3, declared)})
    model = trivet.compile(source)
    fine = np.array([65519, -np.inf, np.nan], given)
    assert_same(model(fine), fine.astype(declared))
    too_large = np.array([1, large, 1], given)
    with pytest.raises(trivet.InputError, match=r'"x".*does not fit in float'):
        model(too_large)
    with pytest.raises(trivet.InputError, match=r'"w".*does not fit in float'):
        trivet.compile(source, params={"w": too_large})


def test_an_operand_that_would_round_to_infinity_is_refused():
    x = trivet.Graph().input("x", (2,), "float16")
    assert (x * -np.inf).dtype == np.float16
    with pytest.raises(trivet.InputError, match="would be infinite"):
        x * f32([1e5, 1])
