"""Operators on a symbolic size: one compilation must be right for every value of it."""

import numpy as np
import onnxruntime
import pytest
from onnx_cases import assert_same, f32, i64, make_model, noise

import trivet

CONSTANTS = {
    "zero": i64([0]),
    "one": i64([1]),
    "two": i64([2]),
    "three": i64([3]),
    "back": i64([-1]),
    "back_two": i64([-2]),
    "last": i64([2**63 - 1]),
    "first": i64([-(2**63)]),
    "step": i64(-2),
    "stop": i64(0),
    "taps": f32([[[1, 2, 4], [8, 16, 32]]]),
}

# Each starts from x, which is [1, 2, length], and n, which holds the length. With each is the least
# length that it takes.
CASES = {
    "y = Slice(x, one, back, two)": 0,
    "y = Slice(x, back_two, last, two)": 0,
    "y = Slice(x, one, last, two, three)": 0,
    "y = Slice(x, last, first, two, back_two)": 0,
    "e = Sub(n, three) y = Slice(x, zero, e, two)": 0,
    "e = Sub(n, three) y = Slice(x, e, last, two)": 0,
    "h = Div(n, two) r = Sub(n, h) s = Concat<axis=0>(r, h) z, y = Split<axis=2>(x, s)": 0,
    "z, y = Split<axis=2, num_outputs=2>(x)": 2,
    "r = Mod(n, three) p = Concat<axis=0>(one, r) y = Pad(x, p, , two)": 1,
    "s = Squeeze(n) y = Range(s, stop, step)": 0,
    "s = Concat<axis=0>(n, back) y = Reshape(x, s)": 1,
    "s = Concat<axis=0>(n, one, one) y = Expand(x, s)": 0,
    "y = Gather<axis=2>(x, step)": 2,
    "y = ReduceMean(x, two)": 1,
    "y = MaxPool<kernel_shape=[3], strides=[2], pads=[1, 1], ceil_mode=1>(x)": 1,
    "y = AveragePool<kernel_shape=[3], strides=[3], pads=[1, 1], ceil_mode=1>(x)": 1,
    "y = AveragePool<kernel_shape=[2], strides=[2], ceil_mode=1, count_include_pad=1>(x)": 2,
    'y = Conv<auto_pad="SAME_UPPER", strides=[2]>(x, taps)': 1,
    'y = Conv<auto_pad="SAME_LOWER", strides=[3]>(x, taps)': 1,
}


def symbolic_model(nodes):
    inputs = {"x": (np.float32, [1, 2, "length"])}
    return make_model(f"n = Shape<start=2>(x) {nodes}", inputs, CONSTANTS, opset=19)


@pytest.mark.parametrize("nodes", CASES)
def test_agrees_with_onnx_runtime_at_every_length(nodes):
    source = symbolic_model(nodes)
    model = trivet.compile(source)
    oracle = onnxruntime.InferenceSession(source.SerializeToString())
    for length in range(CASES[nodes], 9):
        x = noise(1, 2, length)
        assert_same(model(x), oracle.run(None, {"x": x})[0], atol=1e-5)


@pytest.mark.parametrize(
    ("nodes", "good", "bad", "message"),
    [
        ("y = Gather<axis=2>(x, three)", 4, 3, "index 3 is out of range for a size of 3"),
        ("m = Sub(n, one) s = Concat<axis=0>(m, back) y = Reshape(x, s)", 2, 1, "entry 0 .* is 0"),
        ("y = Squeeze(x, two)", 1, 2, "cannot squeeze axis 2, whose size is 2"),
        ("y = Squeeze(x)", 2, 1, "a size of 1 at axis 2 would change the rank"),
        ("s = Concat<axis=0>(three, back) y = Reshape(x, s)", 3, 4, "cannot be reshaped"),
    ],
)
def test_what_cannot_be_proved_is_checked_when_running(nodes, good, bad, message):
    model = trivet.compile(symbolic_model(nodes))
    assert model(noise(1, 2, good)).size > 0
    with pytest.raises(trivet.InputError, match=message):
        model(noise(1, 2, bad))


def test_sizes_stay_small_through_many_uncertain_broadcasts():
    """Each block's length is a formula that repeats the one before it a dozen times."""
    blocks = " ".join(
        f"c{i} = Conv(v{i}, taps) d{i} = Tanh(c{i}) s{i} = Slice(v{i}, one, back, two) "
        f"v{i + 1} = Add(d{i}, s{i})"
        for i in range(12)
    )
    source = symbolic_model(f"v0 = Identity(x) {blocks} y = Identity(v12)")
    model = trivet.compile(source)
    assert len(model.outputs[0].shape[2]) < 2000
    oracle = onnxruntime.InferenceSession(source.SerializeToString())
    for length in (25, 26, 40):
        x = noise(1, 2, length)
        assert_same(model(x), oracle.run(None, {"x": x})[0], atol=1e-4)
