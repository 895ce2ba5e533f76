"""The accuracy of the element-wise composites, and the forms that ONNX's own tests leave out."""

import numpy as np
import pytest
from onnx_cases import assert_same, f32, i64, make_model, noise

import trivet

inf, nan = np.inf, np.nan

FUNCTIONS = {
    "Tan": np.tan,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
    "Log1p": np.log1p,
    "Expm1": np.expm1,
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
}


def arguments(dtype):
    """Every exponent, the neighbours of 1, and the stretch where exp overflows."""
    info = np.finfo(dtype)
    spread = np.exp2(np.linspace(info.minexp + 4, info.maxexp - 0.01, 20_000))
    near = np.exp2(np.linspace(-info.nmant, 3, 20_000))
    edge = np.log(float(info.max)) + np.linspace(-1, 1, 100)
    x = np.concatenate([spread, near, 1 + near, 1 - near, edge, [0, 1, inf, nan]]).astype(dtype)
    return np.concatenate([x, -x])


def run(nodes, inputs, opset=29):
    return trivet.compile(make_model(nodes, inputs, opset=opset))(*inputs.values())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_within_six_units_in_the_last_place(name, dtype):
    x = arguments(dtype)
    y = run(f"y = {name}(x)", {"x": x})
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[name](x.astype(np.longdouble)).astype(dtype)
    ordinary = np.isfinite(expected) & (expected != 0)
    np.testing.assert_array_equal(y[~ordinary], expected[~ordinary], strict=True)
    np.testing.assert_array_equal(np.signbit(y[expected == 0]), np.signbit(expected[expected == 0]))
    np.testing.assert_array_max_ulp(y[ordinary], expected[ordinary], 6)


BIG = 2**60 + 1


@pytest.mark.parametrize(
    ("opset", "nodes", "x", "expected"),
    [
        (9, "y = Shrink<lambd=1.5, bias=2.0>(x)", i64([BIG, -BIG, 1]), i64([BIG - 2, 2 - BIG, 0])),
        (9, "y = Shrink<bias=1.5>(x)", np.uint8([0, 2, 200]), np.uint8([0, 0, 198])),
        (9, "y = Erf(x)", np.int32([0, 1, -9]), np.int32([0, 0, -1])),
        (13, "y = ReduceL2(x)", np.int32([300_000, 400_000]), np.int32([500_000])),
        (13, "y = ReduceLogSum(x)", i64([10, 11]), i64([3])),
        (13, "y = ReduceLogSumExp(x)", i64([900, 900, 900]), i64([901])),
        (15, "y = Pow(x, x)", i64([15, 0, -1, -2]), i64([15**15, 1, -1, 0])),
        (15, "y = Pow(x, x)", i64([65, 66, 1001]), i64([65, 66, 1001]) ** [65, 66, 1001]),
        (12, "y = Celu<alpha=-2.0>(x)", f32([3, -2]), f32([3, -2 * (np.e - 1)])),
        (26, "y = BitCast<to=2>(x)", np.array([True, False]), np.uint8([1, 0])),
        (26, "y = BitCast<to=5>(x)", np.float16([1, -0.0]), np.int16([0x3C00, -(2**15)])),
        (26, "t = BitCast<to=10>(x) y = BitCast<to=5>(t)", np.int16([1, -1]), np.int16([1, -1])),
        (26, "t = BitCast<to=1>(x) y = BitCast<to=6>(t)", np.int32([1, -1]), np.int32([1, -1])),
    ],
)
def test_unusual_forms(opset, nodes, x, expected):
    assert_same(run(nodes, {"x": x}, opset), expected)
    assert_same(trivet.compile(make_model(nodes, {}, {"x": x}, opset=opset))(), expected)


@pytest.mark.parametrize(
    ("real", "whole", "bits"),
    [
        (1, 6, np.int32(0x7F800001)),
        (10, 5, np.int16(0x7C01)),
        (11, 7, np.int64(0x7FF0000000000001)),
    ],
)
@pytest.mark.parametrize("count", [1, 3])
def test_a_constant_signalling_nan_keeps_its_bits(real, whole, bits, count):
    nodes = f"t = BitCast<to={real}>(w)  u = Where(c, t, t)  y = BitCast<to={whole}>(u)"
    inputs, w = {"c": np.ones(3, bool)}, np.full(count, bits)
    model = trivet.compile(make_model(nodes, inputs, {"w": w}, opset=26))
    assert_same(model(**inputs), np.full(3, bits))


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = BitCast<to=7>(x)", "f32 and i64 are not equally wide"),
        ('y = BitShift<direction="UP">(x, x)', 'direction is "UP"'),
        ('y = BitShift<direction="LEFT">(x, x)', "not defined on f32"),
        ("y = SwiGLU(x, one)", "the second input"),
    ],
)
def test_refusals(nodes, message):
    with pytest.raises(trivet.ModelError, match=message):
        run(nodes, {"x": noise(3), "one": noise(1)})


def test_log_cum_sum_exp_of_any_length():
    model = trivet.compile(
        make_model("y = LogCumSumExp<axis=1>(x)", {"x": (np.float32, [2, "n"])}, opset=29)
    )
    for n in (0, 1, 2, 5, 64, 65):
        x = noise(2, n) + f32([[0], [200]]) * np.arange(n, dtype=np.float32)
        assert_same(model(x), np.logaddexp.accumulate(x, 1))
