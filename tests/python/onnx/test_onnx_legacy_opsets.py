"""Opsets 1 to 6, where ONNX's converted models do not reach. NumPy gives the answers."""

import numpy as np
import pytest
from onnx_cases import assert_same, f32, i64, make_model, noise

import trivet

X = noise(3, 3, 3)
V = noise(3)
IMAGE = noise(1, 2, 2, 3)


def run(nodes, opset, x=X, **weights):
    return trivet.compile(make_model(nodes, {"x": x}, weights, opset=opset))(x)


@pytest.mark.parametrize(
    ("nodes", "opset", "weights", "expected"),
    [
        ("y = Sub<broadcast = 1>(x, v)", 6, {"v": V}, X - V),
        ("y = Sub<broadcast = 1, axis = 1>(x, v)", 6, {"v": V}, X - V[:, None]),
        ("y = Less<broadcast = 1, axis = 0>(x, v)", 1, {"v": V}, V[:, None, None] > X),
        ("y = Mul<broadcast = 1, axis = 2>(x, v)", 6, {"v": f32([[2]])}, X * 2),
        ("y = Add<consumed_inputs = [0, 0]>(x, x)", 1, {}, X + X),
        ("y = PRelu(x, v)", 6, {"v": V}, np.where(X < 0, X * V[:, None], X)),
        ("y = PRelu(x, v)", 7, {"v": V}, np.where(X < 0, X * V, X)),
        ("y = Dropout<is_test = 1>(x)", 6, {}, X),
        ("y = Dropout<ratio = 0.0>(x)", 6, {}, X),
        ('y = Cast<to = "INT32">(x)', 5, {}, X.astype(np.int32)),
        ("y = Concat(x, x)", 3, {}, np.concatenate([X, X], 1)),
        ("y = Reshape<shape = [0, -1]>(x)", 4, {}, X.reshape(3, 9)),
        ("y = Pad<paddings = [1, 0, 0, 0, 2, 0]>(x)", 1, {}, np.pad(X, [(1, 0), (0, 2), (0, 0)])),
        ("z, y = Split<axis = 1>(x, s)", 1, {"s": f32([1, 2])}, X[:, 1:]),
        ("y = Tile(x, n, a)", 1, {"n": f32(2), "a": f32(1)}, np.tile(X, (1, 2, 1))),
        ("y = Tile(x, n, a)", 5, {"n": i64([3]), "a": i64([0])}, np.tile(X, (3, 1, 1))),
        ("y = Selu(x)", 5, {}, 1.0507 * np.where(X > 0, X, 1.6732 * np.expm1(X))),
        ("y = GlobalLpPool<p = 1.0>(x)", 1, {}, np.abs(X).sum(2, keepdims=True)),
    ],
)
def test_keeps_its_old_meaning(nodes, opset, weights, expected):
    assert_same(run(nodes, opset, **weights), expected)


@pytest.mark.parametrize(("old", "new"), [("nearest", "nearest"), ("bilinear", "linear")])
def test_upsample(old, new):
    before = f'y = Upsample<height_scale = 2.0, width_scale = 3.0, mode = "{old}">(x)'
    after = f'y = Upsample<scales = [1.0, 1.0, 2.0, 3.0], mode = "{new}">(x)'
    assert run(before, 1, IMAGE).shape == (1, 2, 4, 9)
    assert_same(run(before, 1, IMAGE), run(after, 7, IMAGE))


@pytest.mark.parametrize(
    ("nodes", "opset", "message"),
    [
        ("y = Add(x, v)", 6, "without broadcast=1"),
        ("y = Add<broadcast = 1>(v, x)", 6, "does not fit into"),
        ("y = Add<broadcast = 1, axis = 3>(x, v)", 6, "from axis 3"),
        ("y = Add<broadcast = 1>(x, v)", 7, '"broadcast" is not supported at opset 7'),
        ("y = Relu<consumed_inputs = [0]>(x)", 6, '"consumed_inputs" is not supported'),
        ("y = Dropout(x)", 6, "is_test=0 means training"),
        ("y = BatchNormalization(x, v, v, v, v)", 6, "is_test=0 means training"),
        ('y = Cast<to = "STRING">(x)', 5, '"STRING" is not supported'),
        ("y = GlobalLpPool<p = 1.5>(x)", 1, "must be a whole number"),
        ("y = Reshape(x, v)", 4, "its shape is an attribute"),
    ],
)
def test_refusals(nodes, opset, message):
    with pytest.raises(trivet.ModelError, match=message):
        run(nodes, opset, v=V)
