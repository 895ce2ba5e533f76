"""Quantised operators: integer sums must be exact, however deep."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS
from onnx_cases import assert_same, f32, make_model, noise

import trivet


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype, True)


def extreme(dtype, *shape):
    """So far from 0, and all to one side, that a float32 sum would soon be rounded."""
    near_zero = integers(np.uint8, *shape) % 3
    return (near_zero.astype(np.int8) - 127 - 1) if dtype == np.int8 else 255 - near_zero


def run(nodes, feed, weights=None, opset=23):
    return trivet.compile(make_model(nodes, feed, weights, opset=opset)).run(feed)["y"]


def check(nodes, feed, weights=None, opset=23):
    expected = ReferenceEvaluator(make_model(nodes, feed, weights, opset=opset)).run(None, feed)[0]
    assert_same(run(nodes, feed, weights, opset), expected, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("depth", [0, 258, 515, 1537, 70_000])
def test_products_are_exact(dtype, depth):
    a, b = extreme(np.uint8, 2, 3, depth), extreme(dtype, depth, 19)
    expected = (a.astype(np.int64) @ b).astype(np.int32)
    assert_same(run("y = MatMulInteger(a, b)", {"a": a}, {"b": b}), expected)


def test_products_of_symbolic_sizes_with_zero_points_by_row_and_column():
    inputs = {"a": (np.int8, ["m", "k"]), "b": (np.uint8, ["k", 5]), "p": (np.int8, ["m"])}
    q = integers(np.uint8, 5)
    model = trivet.compile(make_model("y = MatMulInteger(a, b, p, q)", inputs, {"q": q}))
    for m, k in [(5, 5), (3, 900), (0, 4), (2, 0)]:
        a, b, p = integers(np.int8, m, k), integers(np.uint8, k, 5), integers(np.int8, m)
        expected = (a.astype(np.int32) - p[:, None]) @ (b.astype(np.int32) - q)
        assert_same(model.run({"a": a, "b": b, "p": p})["y"], expected)


@pytest.mark.parametrize(
    ("groups", "kernel"),
    [(1, (4, 130, 3, 3)), (2, (6, 65, 3, 3)), (130, (130, 1, 3, 3)), (65, (65, 2, 24, 24))],
)
def test_convolutions_are_exact(groups, kernel):
    x = extreme(np.uint8, 1, 130, kernel[2] + 1, kernel[3])
    weights = {"w": extreme(np.int8, *kernel), "p": np.uint8(1), "q": np.int8(100)}
    check(f"y = ConvInteger<group={groups}, pads=[1, 0, 0, 1]>(x, w, p, q)", {"x": x}, weights)


def test_a_convolution_that_would_gain_from_winograd_stays_exact():
    weights = {"w": integers(np.int8, 64, 32, 3, 3), "p": np.uint8(1)}
    x = integers(np.uint8, 1, 32, 16, 16)
    nodes = "c = ConvInteger<pads=[1, 1, 1, 1]>(x, w, p)  y, z = Split<axis=1>(c, parts)"
    check(nodes, {"x": x}, weights | {"parts": np.array([40, 24])})


def test_quantised_convolution_with_a_scale_for_each_filter():
    weights = {"w": integers(np.int8, 3, 2, 2, 2), "ws": f32([0.01, 0.02, 0.005])}
    weights |= {"wz": integers(np.int8, 3) // 8, "b": integers(np.int16, 3).astype(np.int32)}
    weights |= {"s": f32(0.3), "z": np.uint8(120)}
    x = integers(np.uint8, 2, 2, 5, 4)
    check("y = QLinearConv(x, s, z, w, ws, wz, s, z, b)", {"x": x}, weights)


def test_quantising_rounds_halves_to_even_and_saturates():
    x = f32([0.5, 1.5, -2.5, 1e30, -np.inf])
    y = run("y = QuantizeLinear(x, s, z)", {"x": x}, {"s": f32(1), "z": np.int8(1)})
    assert_same(y, np.array([1, 3, -1, 127, -128], np.int8))


def test_the_last_block_may_be_short():
    weights = {"s": abs(noise(2, 3)) / 50, "z": integers(np.int8, 2, 3)}
    nodes = """q = QuantizeLinear<axis=-1, block_size=3>(x, s, z)
               y = DequantizeLinear<axis=-1, block_size=3>(q, s, z)"""
    check(nodes, {"x": noise(2, 7)}, weights)


def test_dynamic_quantisation_of_symbolic_sizes():
    nodes = """q, s, z = DynamicQuantizeLinear(x)  p = MatMulInteger(q, w, z)
               f = Cast<to=1>(p)  y = Mul(f, s)"""
    source = make_model(nodes, {"x": (np.float32, ["n", 600])}, {"w": integers(np.int8, 600, 40)})
    model = trivet.compile(source)
    for x in [noise(1, 600), abs(noise(9, 600))]:
        expected = ReferenceEvaluator(source).run(None, {"x": x})[0]
        assert_same(model.run({"x": x})["y"], expected)
    assert model.run({"x": noise(0, 600)})["y"].shape == (0, 40)


def test_a_half_scale_sets_the_precision():
    # 1000.4 is 1000.5 as a float16, and a third of that is 333.5, which rounds up.
    feed, weights = {"x": f32([1000.4])}, {"s": np.float16(3), "z": np.int16(0)}
    assert run("y = QuantizeLinear(x, s, z)", feed, weights) == 334
    assert run("y = QuantizeLinear<precision=1>(x, s, z)", feed, weights) == 333
    for attributes in ["", "<output_dtype=1>"]:
        check(
            f"y = DequantizeLinear{attributes}(x, s, z)", {"x": integers(np.int16, 9) // 2}, weights
        )


@pytest.mark.parametrize(
    ("packing", "radix", "word"),
    [("bits=4", 16, 2), ("bits=7", 128, 12), ("radix=5, group_size=27", 5, 12)],
)
def test_packing_symbolic_lengths(packing, radix, word):
    nodes = f"""p = Pack<{packing}, axis=0, output_type={word}>(x)  s = Shape<end=1>(x)
                n = Squeeze(s)  y = Unpack<{packing}, axis=0>(p, n)"""
    source = make_model(nodes, {"x": (np.uint8, ["n", 3])}, outputs=["p", "y"], opset=29)
    model = trivet.compile(source)
    for length in [0, 1, 61]:
        feed = {"x": integers(np.uint8, length, 3) % radix}
        results = model.run(feed)
        assert_same(results["p"], ReferenceEvaluator(source).run(["p"], feed)[0])
        assert_same(results["y"], feed["x"])


@pytest.mark.parametrize(
    "name",
    [name for name in GGUF_FORMATS if not name.startswith(("gguf:iq1", "gguf:iq2", "gguf:iq3"))],
)
def test_gguf_formats(name):
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    nodes = f'y = DequantizePacked<format="{name}", shape=[3, {2 * elements}]>(x)'
    feed = {"x": integers(np.uint8, 6 * size)}
    with np.errstate(all="ignore"):
        expected = ReferenceEvaluator(make_model(nodes, feed, opset=29)).run(None, feed)[0]
    assert_same(run(nodes, feed, opset=29), expected, rtol=0, atol=1e-36)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = MatMulInteger(x, x)", "does not hold 8-bit integers"),
        ("y = QuantizeLinear<axis=0>(x, s)", "a scale or zero point has the shape"),
        ("y = QuantizeLinear<output_dtype=1>(x, t)", "integer type"),
        ("y = Pack<bits=3, radix=8>(x)", "either bits, or radix and group_size"),
        ('y = DequantizePacked<format="gguf:iq2_s", shape=[256]>(x)', "is not supported"),
        ("y = DequantizeLinear(x, t)", "does not hold integers"),
    ],
)
def test_mistakes_are_named(nodes, message):
    with pytest.raises(trivet.ModelError, match=message):
        run(nodes, {"x": noise(2, 2)}, {"s": noise(3), "t": noise(2)})
