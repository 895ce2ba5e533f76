"""Values and sizes at the ends of their ranges."""

import numpy as np
import pytest
from onnx_cases import assert_same, f32, i64, make_model, noise

import trivet

MOST = np.iinfo(np.int64).max


def both_ways(nodes, operands, opset=18):
    """The result with the operands as inputs, and as constants."""
    yield trivet.compile(make_model(nodes, operands, opset=opset))(**operands)
    yield trivet.compile(make_model(nodes, {}, operands, opset=opset))()


@pytest.mark.parametrize(
    ("nodes", "operands", "expected"),
    [
        ("y = ReduceMean(x)", {"x": np.full(3000, 10**6, np.int32)}, np.int32([10**6])),
        ("y = ReduceMean<keepdims=0>(x)", {"x": noise(0)}, f32(0)),
        ("y = Range(a, b, d)", {"a": i64(0), "b": i64(5), "d": i64(MOST)}, i64([0])),
        ("y = Sign(x)", {"x": f32([-np.inf, np.nan, 0, np.inf])}, f32([-1, np.nan, 0, 1])),
        (
            "y = NonMaxSuppression(b, s, n)",
            {"b": noise(1, 0, 4), "s": noise(1, 2, 0), "n": i64([5])},
            np.zeros((0, 3), np.int64),
        ),
    ],
)
def test_results(nodes, operands, expected):
    for actual in both_ways(nodes, operands):
        assert_same(actual, expected)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_clips_missing_bound_is_the_largest_finite_value(dtype):
    operands = {"x": np.array([np.inf, -np.inf], dtype), "low": np.array(0, dtype)}
    for actual in both_ways("y = Clip(x, low)", operands):
        assert_same(actual, np.array([np.finfo(dtype).max, 0], dtype))


def test_a_size_chooses_between_slices_sentinels():
    nodes = "s = Shape(x)  c = Equal(s, five)  e = Where(c, most, last)  y = Slice(x, one, e)"
    weights = {"five": i64([5]), "most": i64([MOST]), "last": i64([-1]), "one": i64([1])}
    model = trivet.compile(make_model(nodes, {"x": (np.float32, ["n"])}, weights))
    assert_same(model(noise(5)), noise(5)[1:])
    assert_same(model(noise(6)), noise(6)[1:-1])


def test_scales_whose_symbolic_length_is_1():
    inputs = {"x": noise(3, 2), "scale": (np.float32, ["n"])}
    model = trivet.compile(make_model("y = QuantizeLinear<axis=0>(x, scale)", inputs))
    assert_same(model(np.full((3, 2), 4, np.float32), f32([0.5])), np.full((3, 2), 8, np.uint8))
