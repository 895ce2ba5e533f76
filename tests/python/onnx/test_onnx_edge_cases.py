"""Small models of the kinds that compilers get wrong. Folding must agree with the kernels."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from numpy import inf, nan
from onnx_cases import assert_same, f32, i64, make_model, noise

import trivet

LAST = 2**63 - 1
FIRST = -(2**63)
LOWEST = np.finfo(np.float32).min


@dataclass
class Case:
    opset: int
    nodes: str
    operands: dict  # Tried as inputs, and as constants.
    expected: np.ndarray | dict
    constants: dict = field(default_factory=dict)


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def slice_case(size, start, end, step, expected):
    bounds = {"s": i64([start]), "e": i64([end]), "a": i64([0]), "t": i64([step])}
    return Case(13, "y = Slice(x, s, e, a, t)", {"x": ramp(size)}, f32(expected), bounds)


def window_case(node, x, expected, **constants):
    return Case(19, f"y = {node}", {"x": f32([[x]])}, f32([[expected]]), constants)


def masked_row_case(masked, expected):
    zeros = np.zeros((1, 1, 2, 2), np.float32)
    return Case(
        17,
        "s = MatMul(q, k) t = Add(s, m) p = Softmax(t) y = MatMul(p, v)",
        {"q": zeros, "k": zeros, "v": ramp(1, 1, 2, 2) + 1, "m": f32([[0, 0], [masked, masked]])},
        f32([[[[2, 3], expected]]]),
    )


def resize_case(transformation, rounding, scale, expected):
    modes = f'coordinate_transformation_mode="{transformation}", nearest_mode="{rounding}"'
    node = f'y = Resize<mode="nearest", {modes}>(x, "", s)'
    return Case(
        13, node, {"x": ramp(1, 1, 1, 4)}, f32([[[expected]]]), {"s": f32([1, 1, 1, scale])}
    )


def scatter_case(reduction, expected):
    operands = {"x": f32([1, 3, 1]), "i": i64([1, -2]), "u": f32([2, 5])}
    node = f'y = ScatterElements<reduction="{reduction}">(x, i, u)'
    return Case(18, node, operands, f32([1, expected, 1]))


def loop_case(body, operands, expected):
    """Three rounds that carry `p` and `q` on as `r` and `s`, and collect `t`."""
    header = (
        "(int64 i, bool go, float[] p, float[] q) => (bool on, float[] r, float[] s, float[] t)"
    )
    nodes = f'y, z, all = Loop<body = body {header} {{ on = Identity(go) {body} }}>(n, "", a, b)'
    outputs = dict(zip(["y", "z", "all"], expected, strict=True))
    return Case(16, nodes, operands | {"n": i64(3)}, outputs)


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def attention_case(order, scale, axis):
    """All sizes are equal, so that no other order or axis is caught by its shape."""
    q, k, v = noise(3, 2, 2, 2, 2)
    nodes = f"""t = Transpose<perm={order}>(k) s = MatMul(q, t) u = Mul(s, c)
                p = Softmax<axis={axis}>(u) y = MatMul(p, v)"""
    expected = softmax(q @ k.transpose(order) * f32(scale), axis) @ v
    return Case(17, nodes, {"q": q, "k": k, "v": v}, expected, {"c": f32(scale)})


SIGNS = {"a": i64([8, -8, 7, -7]), "b": i64([-3, 3, -2, -2])}
A, W = noise(3, 4), noise(4, 4)
IMAGE, FILTER, GAIN = noise(1, 2, 3, 3), noise(2, 2, 1, 1), f32([[[2]], [[-3]]])
FILTERED = np.einsum("nchw,oc->nohw", IMAGE, FILTER[:, :, 0, 0])

CASES = {
    "division rounds toward zero": Case(14, "y = Div(a, b)", SIGNS, i64([-2, -2, -3, 3])),
    "mod has the divisor's sign": Case(14, "y = Mod(a, b)", SIGNS, i64([-1, 1, -1, -1])),
    "fmod has the dividend's sign": Case(14, "y = Mod<fmod=1>(a, b)", SIGNS, i64([2, -2, 1, -1])),
    "division overflows": Case(
        14, "y = Div(a, b)", {"a": i64([FIRST]), "b": i64([-1])}, i64([FIRST])
    ),
    "int64 division is exact": Case(
        14, "y = Div(a, b)", {"a": i64([2**53 + 1]), "b": i64([1])}, i64([2**53 + 1])
    ),
    "int64 powers are exact": Case(
        15,
        "y = Pow(a, b)",
        {"a": i64([3, -1, -1, 0, 0, 2, -1]), "b": i64([39, 1001, 64, 64, 0, -1, -3])},
        i64([3**39, -1, 1, 0, 1, 0, -1]),
    ),
    "a square broadcasts": Case(15, "y = Pow(a, b)", {"a": f32([-3]), "b": f32([[2]])}, f32([[9]])),
    "slice backward": slice_case(10, 9, 2, -1, [9, 8, 7, 6, 5, 4, 3]),
    "slice backward to nothing": slice_case(10, 0, 5, -1, []),
    "slice to the end": slice_case(4, 1, LAST, 1, [1, 2, 3]),
    "slice back to the start": slice_case(4, LAST, FIRST, -1, [3, 2, 1, 0]),
    "slice back from before the start": slice_case(4, -9, FIRST, -1, [0]),
    "slice with the largest step": slice_case(4, 1, LAST, LAST, [1]),
    "slice with the lowest step": slice_case(4, 2, FIRST, FIRST, [2]),
    "slice nothing backward": slice_case(0, -1, FIRST, -1, []),
    "ceil_mode drops a window in the padding": window_case(
        "MaxPool<ceil_mode=1, kernel_shape=[2], pads=[1, 1], strides=[2]>(x)",
        [1, 2, 3, 4, 5],
        [1, 3, 5],
    ),
    "ceil_mode does not count the overhang": window_case(
        "AveragePool<ceil_mode=1, count_include_pad=1, "
        "kernel_shape=[7], pads=[3, 3], strides=[3]>(x)",
        [1] * 9,
        [4 / 7, 1, 6 / 7, 1 / 2],
    ),
    "same_lower": window_case(
        'MaxPool<auto_pad="SAME_LOWER", kernel_shape=[2], strides=[2]>(x)',
        [1, 2, 3, 4, 5],
        [1, 3, 5],
    ),
    "same_upper with dilation": window_case(
        'Conv<auto_pad="SAME_UPPER", dilations=[2]>(x, w)',
        [1, 2, 3, 4, 5],
        [4, 6, 9, 6, 8],
        w=f32([[[1, 1, 1]]]),
    ),
    "resize rounds down": resize_case("half_pixel", "floor", 2, [0, 0, 0, 1, 1, 2, 2, 3]),
    "resize rounds up": resize_case("half_pixel", "ceil", 2, [0, 1, 1, 2, 2, 3, 3, 3]),
    "resize rounds halves down": resize_case("half_pixel", "round_prefer_floor", 0.5, [0, 2]),
    "resize rounds halves up": resize_case("half_pixel", "round_prefer_ceil", 0.5, [1, 3]),
    "resize from the origin": resize_case("asymmetric", "floor", 1.5, [0, 0, 1, 2, 2, 3]),
    "relu keeps NaN": Case(14, "y = Relu(x)", {"x": f32([nan, 1, -2])}, f32([nan, 1, 0])),
    "clip keeps NaN": Case(
        9, "y = Clip<min=0.0, max=6.0>(x)", {"x": f32([nan, 7, -2])}, f32([nan, 6, 0])
    ),
    "max keeps NaN": Case(
        13, "y = Max(a, b)", {"a": f32([nan, 1]), "b": f32([1, nan])}, f32([nan, nan])
    ),
    "reduce_max keeps NaN": Case(
        13,
        "y = ReduceMax<axes=[1], keepdims=0>(x)",
        {"x": f32([[nan, 1], [2, nan]])},
        f32([nan, nan]),
    ),
    "softmax before opset 13": Case(
        11, "y = Softmax(x)", {"x": ramp(2, 3, 4) * 0}, np.full((2, 3, 4), 1 / 12, np.float32)
    ),
    "softmax from opset 13": Case(
        13, "y = Softmax(x)", {"x": ramp(2, 3, 4) * 0}, np.full((2, 3, 4), 1 / 4, np.float32)
    ),
    "a row masked by infinity": masked_row_case(-inf, [nan, nan]),
    "a row masked by the lowest float": masked_row_case(LOWEST, [2, 3]),
    "reducing no axes": Case(13, "y = ReduceSum<noop_with_empty_axes=1>(x)", {"x": A}, A),
    "reducing no axes still squares": Case(
        18, "y = ReduceSumSquare<noop_with_empty_axes=1>(x)", {"x": A}, A * A
    ),
    "reducing nothing": Case(
        13, "y = ReduceSum<keepdims=0>(x, a)", {"x": f32([[]])}, f32([0]), {"a": i64([1])}
    ),
    "log_sum_exp of extremes": Case(
        13,
        "y = ReduceLogSumExp<axes=[1], keepdims=0>(x)",
        {"x": f32([[-inf, -inf], [inf, 0], [1000, 1000]])},
        f32([-inf, inf, 1000 + np.log(2)]),
    ),
    "a product of depth 0": Case(
        13, "y = MatMul(a, b)", {"a": ramp(4, 0), "b": ramp(0, 4)}, ramp(4, 4) * 0
    ),
    "negative indices": Case(
        13, "y = Gather(x, i)", {"x": ramp(5), "i": i64([-1, -3, 0])}, f32([4, 2, 0])
    ),
    "one negative index": Case(13, "y = Gather(x, i)", {"x": A, "i": i64(-1)}, A[-1]),
    "scatter adds": scatter_case("add", 10),
    "scatter multiplies": scatter_case("mul", 30),
    "scatter keeps the least": scatter_case("min", 2),
    "scatter keeps the greatest": scatter_case("max", 5),
    "layer norm with a large mean": Case(
        17,
        "y = LayerNormalization(x, s, b)",
        {"x": ramp(1, 4) + 80000, "s": f32([1] * 4), "b": f32([0] * 4)},
        f32([[-1.341635, -0.447212, 0.447212, 1.341635]]),
    ),
    "softplus does not overflow": Case(
        13, "y = Softplus(x)", {"x": f32([-200, 0, 100, 200])}, f32([0, np.log(2), 100, 200])
    ),
    "sigmoid does not overflow": Case(
        13, "y = Sigmoid(x)", {"x": f32([-inf, -200, 200, inf])}, f32([0, 0, 1, 1])
    ),
    "halves round to even": Case(
        13, "y = Round(x)", {"x": f32([0.5, 1.5, 2.5, -4.5])}, f32([0, 2, 2, -4])
    ),
    "fused values that are also outputs": Case(
        13,
        "t = Mul(x, c) s = Sigmoid(t) y = Mul(x, s)",
        {"x": f32([-1, 0, 2]), "c": f32(2)},
        {
            "y": f32([-0.119203, 0, 1.964028]),
            "s": f32([0.119203, 0.5, 0.982014]),
            "t": f32([-2, 0, 4]),
        },
    ),
    "outputs that are an input, and each other": Case(
        13, "y = Identity(x) z = Identity(y)", {"x": A}, {"x": A, "y": A, "z": A}
    ),
    "zero padding before a max pool": Case(
        19,
        "t = Pad(x, p) y = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(t)",
        {"x": -1 - ramp(1, 1, 2, 2)},
        ramp(1, 1, 2, 2) * 0,
        {"p": i64([0, 0, 1, 1, 0, 0, 1, 1])},
    ),
    "a chain of casts": Case(
        13,
        "t = Cast<to=6>(x) y = Cast<to=9>(t)",
        {"x": f32([-0.2, 0, 0.9, 1.5])},
        np.array([False, False, False, True]),
    ),
    "almost a layer norm": Case(
        17,
        """m = ReduceMean<axes=[-1]>(x) c = Sub(x, m) q = Pow(c, two) v = ReduceMean<axes=[-1]>(q)
           w = Add(v, e) d = Sqrt(w) n = Div(c, d) y = Mul(g, n)""",
        {"x": f32([[3]])},
        f32([[0, 0]]),
        {"two": f32(2), "e": f32(1e-5), "g": f32([1, 2])},
    ),
    "odd names": Case(
        13,
        '"t */" = Sub("a.1", a_1) "0" = Add("t */", "gpu_0/x:0")',
        {"a.1": f32([5]), "a_1": f32([2]), "gpu_0/x:0": f32([10])},
        {"0": f32([13])},
    ),
    "an attribute left out": Case(13, "y = ConstantOfShape(s)", {"s": i64([2, 3])}, ramp(2, 3) * 0),
    "two pads keep their own values": Case(
        18,
        "t = Pad(x, p, a) y = Pad(t, p, b)",
        {"x": f32([1]), "a": f32(2), "b": f32(3)},
        f32([3, 2, 1, 2, 3]),
        {"p": i64([1, 1])},
    ),
    "two slices keep their own steps": Case(
        13,
        "t = Slice(x, s, e, a, two) y = Slice(t, last, first, a, back)",
        {"x": ramp(12), "s": i64([1]), "e": i64([LAST])},
        f32([11, 5]),
        {
            "a": i64([0]),
            "two": i64([2]),
            "last": i64([-1]),
            "first": i64([FIRST]),
            "back": i64([-3]),
        },
    ),
    "two clips keep their own bounds": Case(
        9,
        "t = Clip<min=2.0>(x) u = Clip<max=1.0>(t) y = Relu(u)",
        {"x": f32([-1, 1.5, 3])},
        f32([1, 1, 1]),
    ),
    "twins that differ in an attribute": Case(
        13,
        """y = LeakyRelu<alpha=0.5>(x) z = LeakyRelu<alpha=0.25>(x)
           p = Softmax<axis=0>(x) q = Softmax<axis=1>(x)""",
        {"x": W},
        {
            "y": np.maximum(W, W / 2),
            "z": np.maximum(W, W / 4),
            "p": softmax(W, 0),
            "q": softmax(W, 1),
        },
    ),
    "gemm keeps its attributes through a transpose and a scale": Case(
        13,
        "t = Transpose(w) u = Gemm<transB=1, alpha=0.5, beta=2.0>(x, t, b) y = Mul(u, b)",
        {"x": A},
        (A @ W / 2 + 2 * W[0]) * W[0],
        {"w": W, "b": W[0]},
    ),
    "a convolution keeps its attributes through a batch norm": Case(
        15,
        """t = Conv<group=2, pads=[1, 0], strides=[2], dilations=[2]>(x, w)
           y = BatchNormalization<epsilon=3.0>(t, gain, shift, shift, one)""",
        {"x": ramp(1, 2, 4)},
        f32([[[2, 7], [-8, -27]]]),
        {
            "w": f32([[[1, 2]], [[3, 2]]]),
            "gain": f32([2, -2]),
            "shift": f32([0, 1]),
            "one": f32([1, 1]),
        },
    ),
    "attention with another order": attention_case([0, 3, 1, 2], 2**-0.5, -1),
    "attention with untransposed keys": attention_case([0, 1, 2, 3], 2**-0.5, -1),
    "attention with another scale": attention_case([0, 1, 3, 2], -3, -1),
    "attention with a scale for each query": attention_case([0, 1, 3, 2], [[1], [2]], -1),
    "attention over another axis": attention_case([0, 1, 3, 2], 2**-0.5, 2),
    "a scale for each row is none for each column": Case(
        13, "t = MatMul(x, w) y = Mul(t, c)", {"x": W}, W @ W * W[:, :1], {"w": W, "c": W[:, :1]}
    ),
    "a loop collects what it carries": loop_case(
        "r = Add(p, q) s = Identity(p) t = Identity(r)",
        {"a": f32([1]), "b": f32([1])},
        [f32([5]), f32([3]), f32([[2], [3], [5]])],
    ),
    "a loop swaps what it carries": loop_case(
        "r = Identity(q) s = Identity(p) t = Identity(p)",
        {"a": A, "b": -A},
        [-A, A, np.stack([A, -A, A])],
    ),
    "a loop cannot work in place": loop_case(
        "r = Transpose(p) s = Add(q, a) t = Identity(q)",
        {"a": W, "b": W},
        [W.T, 4 * W, np.stack([W, 2 * W, 3 * W])],
    ),
    "a shared matrix, scaled once": Case(
        13,
        "t = MatMul(x, w) y = Mul(t, c) z = MatMul(x, w) u = Gemm<transB=1, alpha=0.5>(x, w)",
        {"x": A},
        {"y": A @ W * 3, "z": A @ W, "u": A @ W.T / 2},
        {"w": W, "c": f32(3)},
    ),
    "a shared filter, scaled once": Case(
        13,
        "t = Conv(x, w) y = Mul(t, c) n = Neg(x) z = Conv(n, w)",
        {"x": IMAGE},
        {"y": FILTERED * GAIN, "z": -FILTERED},
        {"w": FILTER, "c": GAIN},
    ),
    "transposes that do not cancel": Case(
        13,
        "t = Transpose<perm=[1, 2, 0]>(x) y = Transpose<perm=[1, 2, 0]>(t)",
        {"x": ramp(2, 2, 2)},
        ramp(2, 2, 2).transpose(2, 0, 1),
    ),
    "expanding to a lower rank": Case(13, "y = Expand(x, s)", {"x": A}, A, {"s": i64([1])}),
    "expanding to a lower rank, and wider": Case(
        13, "y = Expand(x, s)", {"x": A[:, :1], "s": i64([2])}, A[:, [0, 0]]
    ),
    "a neutral operand of a higher rank": Case(
        13,
        "y = Mul(x, one) z = Add(zero, x)",
        {"x": A},
        {"y": A[None], "z": np.stack([A, A])},
        {"one": f32([[[1]]]), "zero": f32([[[0]], [[0]]])},
    ),
    "a zero beta hides NaN": Case(
        13, "y = Gemm<beta=0.0>(a, b, c)", {"a": A, "b": W, "c": f32([nan])}, A @ W
    ),
    "slice by attributes": Case(
        9, "y = Slice<starts=[1], ends=[-1], axes=[1]>(x)", {"x": A}, A[:, 1:-1]
    ),
    "pad by attributes": Case(
        7, "y = Pad<pads=[2, -1], value=7.0>(x)", {"x": ramp(3)}, f32([7, 7, 0, 1])
    ),
    "split by attributes": Case(
        11, "y, z = Split<axis=-1, split=[1, 3]>(x)", {"x": A}, {"y": A[:, :1], "z": A[:, 1:]}
    ),
    "squeeze by attributes": Case(
        11, "t = Unsqueeze<axes=[-1, 0]>(x) y = Squeeze<axes=[0]>(t)", {"x": A}, A[..., None]
    ),
    "dropout's mask at opset 7": Case(
        7, "y, z = Dropout<ratio=0.5>(x)", {"x": A}, {"y": A, "z": np.ones_like(A)}
    ),
}


@pytest.mark.parametrize("level", [0, 1, 2, 3])
@pytest.mark.parametrize("operands", ["inputs", "constants"])
@pytest.mark.parametrize("name", CASES)
def test_edge_case(name, operands, level):
    case = CASES[name]
    expected = case.expected if isinstance(case.expected, dict) else {"y": case.expected}
    inputs = case.operands if operands == "inputs" else {}
    weights = case.constants | ({} if inputs else case.operands)
    model = make_model(case.nodes, inputs, weights, expected, case.opset)
    outputs = trivet.compile(model, opt_level=level).run(inputs)
    assert list(outputs) == list(expected)
    for output, value in expected.items():
        assert_same(outputs[output], value)
