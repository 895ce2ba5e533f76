"""Scans, sorts, scatters and patterns, where ONNX's own tests do not reach."""

import numpy as np
import onnxruntime
import pytest
from onnx_cases import assert_same, f32, i64, make_model, noise

import trivet

CONSTANTS = {
    "zero": i64([0]),
    "one": i64([1]),
    "two": i64([2]),
    "back": i64([-1]),
    "first": i64([-(2**63)]),
    "axis": i64(1),
    "below": i64(-1),
    "cells": i64([[0, -1], [2, 0], [0, -1]]),
    "rows": i64([[2], [0], [2]]),
    "gains": f32([1, 2, 4]),
    "wrap_pads": i64([0, 4, 1, 2]),
    "crop_pads": i64([-1, 2, 1, -1]),
    "labels": i64([0, 7, 1]),
    "lengths": i64([2, 1, 0]),
}

# Each starts from x, which is [3, length], and n, which holds the length. With each is the least
# length that it takes.
CASES = {
    "y = CumSum(x, axis)": 0,
    "y = CumSum<exclusive=1, reverse=1>(x, axis)": 0,
    "r = Round(x) y = ArgMax<axis=1, select_last_index=1>(r)": 1,
    "r = Round(x) y = ArgMin<axis=0, keepdims=0>(r)": 1,
    "y = Hardmax(x)": 0,
    "y, z = TopK(x, two)": 2,
    "r = Round(x) k = Div(n, two) z, y = TopK<largest=0>(r, k)": 0,
    'y = ScatterND<reduction="add">(x, cells, gains)': 1,
    'y = ScatterND<reduction="max">(x, rows, x)': 1,
    "i = ArgMax<axis=1>(x) u = ReduceMin(x, one) y = ScatterElements<axis=1>(x, i, u)": 1,
    "r = Concat<axis=0>(two, n) y = Tile(x, r)": 0,
    "y = Trilu(x, below)": 0,
    "y = EyeLike<k=1, dtype=6>(x)": 0,
    'y = Pad<mode="edge">(x, crop_pads)': 2,
    'y = Pad<mode="reflect">(x, crop_pads)': 4,
    'y = Pad<mode="wrap">(x, wrap_pads)': 4,
    "y = ReverseSequence<batch_axis=0, time_axis=1>(x, lengths)": 2,
    "y = SoftmaxCrossEntropyLoss<ignore_index=7>(x, labels)": 2,
    "s = Sub(n, two) t = Mul(s, two) u = Sub(t, one) y = Slice(x, one, n, one, u)": 0,
    "s = Sub(back, n) t = Div(s, two) y = Slice(x, back, first, one, t)": 1,
}


def oracle(source, **inputs):
    return onnxruntime.InferenceSession(source.SerializeToString()).run(None, inputs)


def run(nodes, inputs, weights=None, opset=19, **options):
    return trivet.compile(make_model(nodes, inputs, weights, opset=opset, **options))(**inputs)


@pytest.mark.parametrize("nodes", CASES)
def test_agrees_with_onnx_runtime_at_every_length(nodes):
    inputs = {"x": (np.float32, [3, "length"])}
    source = make_model(f"n = Shape<start=1>(x) {nodes}", inputs, CONSTANTS, opset=19)
    model = trivet.compile(source)
    for length in [*range(CASES[nodes], 6), 17, 70]:
        x = noise(3, length)
        assert_same(model(x), oracle(source, x=x)[0], atol=1e-5)


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
def test_pads_may_be_longer_than_the_axis(mode):
    inputs = {"x": (np.float32, ["length"])}
    model = trivet.compile(
        make_model(f'y = Pad<mode="{mode}">(x, p)', inputs, {"p": i64([7, 11])}, opset=19)
    )
    for length in (1, 2, 3, 20):
        assert_same(model(noise(length)), np.pad(noise(length), (7, 11), mode))
    with pytest.raises(trivet.InputError, match="nothing to pad with"):
        model(noise(0))


def test_a_nan_wins_as_in_numpy():
    x = f32([[1, np.nan, np.inf, np.nan], [-np.inf, -np.inf, -np.inf, -np.inf]])
    assert_same(run("y = ArgMax<axis=1, keepdims=0>(x)", {"x": x}), x.argmax(1))
    assert_same(run("y = ArgMin<axis=1, keepdims=0>(x)", {"x": x}), x.argmin(1))
    top = run("z, y = TopK(x, k)", {"x": x}, {"k": i64([3])})
    assert_same(top, i64([[1, 3, 2], [0, 1, 2]]))


def test_long_axes_are_not_quadratic():
    x = np.random.default_rng(0).integers(-1000, 1000, 500_000)
    assert_same(run("y = CumSum(x, a)", {"x": x}, {"a": i64(0)}), x.cumsum())
    for k in (50, x.size):
        found = run("z, y = TopK(x, k)", {"x": x}, {"k": i64([k])})
        assert_same(found, np.argsort(-x, kind="stable")[:k])


@pytest.mark.parametrize(
    ("nodes", "opset"),
    [
        ("z, y = TopK<k=2, axis=1>(x)", 9),
        ("y = Hardmax(x)", 11),
        ('y = Pad<mode="edge", pads=[0, 1, 2, 1, 0, 0]>(x)', 7),
    ],
)
def test_older_forms(nodes, opset):
    x = noise(2, 3, 4)
    expected = oracle(make_model(nodes, {"x": x}, opset=opset), x=x)[0]
    assert_same(run(nodes, {"x": x}, opset=opset), expected)


@pytest.mark.parametrize(
    "attributes",
    [
        "kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 1], ceil_mode=1",
        "kernel_shape=[2, 2], dilations=[2, 1], storage_order=1",
    ],
)
def test_max_pool_indices(attributes):
    inputs = {"x": (np.float32, ["batch", 3, "height", "width"])}
    source = make_model(f"z, y = MaxPool<{attributes}>(x)", inputs)
    model = trivet.compile(source)
    for shape in [(2, 3, 5, 4), (1, 3, 4, 19)]:
        x = noise(*shape).round()
        assert_same(model(x), oracle(source, x=x)[0])


def test_shapes_are_seen_through_scans_and_scatters():
    nodes = """s = Shape(x) t = ScatterND(s, at, one) u = CumSum(t, axis) v = Tile(u, two)
        y = ConstantOfShape(v)"""
    weights = {"at": i64([[1]]), "one": i64([1]), "two": i64([2]), "axis": i64(0)}
    source = make_model(nodes, {"x": (np.float32, ["n", 5])}, weights)
    assert trivet.compile(source, executor="graph")(noise(2, 5)).shape == (2, 3, 2, 3)


def test_each_coordinate_of_a_scatter_is_checked_against_its_own_axis():
    inputs = {"x": noise(4, 3), "i": i64([[0, 3]]), "u": noise(1)}
    with pytest.raises(trivet.InputError, match=r"ScatterND.*index 3 is out of range .* 3"):
        run("y = ScatterND(x, i, u)", inputs)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("z, y = TopK<axis=0>(x, four)", "cannot take 4 of the 3 elements"),
        ("y = CumSum(x, four)", "axis 4 is out of range"),
        ("y = Tile(x, four)", r"the repeats \[4\] do not fit"),
        ('y = Pad<mode="mirror">(x, crop_pads)', 'mode cannot be "mirror"'),
        ('y = ScatterND<reduction="xor">(x, rows, x)', 'reduction cannot be "xor"'),
        ("y = ScatterND(x, cells, x)", "the updates"),
        ("y = ScatterElements(x, four, gains)", "the updates"),
        ("e = Slice(gains, zero, zero) y = ScatterElements(e, labels, gains)", "an empty axis"),
        ("y = Trilu(gains)", "is not a matrix"),
        ("y = Slice(x, zero, one, one, zero)", "a step cannot be 0"),
    ],
)
def test_bad_nodes(nodes, message):
    source = make_model(nodes, {"x": noise(3, 5)}, CONSTANTS | {"four": i64([4])})
    with pytest.raises(trivet.ModelError, match=message):
        trivet.compile(source)
