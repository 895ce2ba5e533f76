"""Operators whose sizes depend on data, or that loop: one compilation must serve all inputs."""

import numpy as np
import onnxruntime
import pytest
from onnx_cases import assert_same, f32, i64, make_model, noise

import trivet


def test_nonzero_and_compress():
    nodes = """y = NonZero(x) m = ReduceMax<axes=[0, 1], keepdims=0>(x) c = Cast<to=9>(m)
        z = Compress<axis=-1>(x, c)"""
    source = make_model(nodes, {"x": (np.float32, ["a", 2, "b"])}, outputs="yz", opset=13)
    model = trivet.compile(source)
    for x in (noise(3, 2, 19).round(), np.zeros((1, 2, 3), np.float32), noise(2, 2, 0)):
        found, kept = model(x)
        assert_same(found, np.array(np.nonzero(x)))
        assert_same(kept, x[:, :, x.max((0, 1)) != 0])


def test_the_nonzeros_of_ones_need_no_vm():
    nodes = "s = Shape(x) t = ConstantOfShape<value=int64[1] {1}>(s) y = NonZero(t)"
    model = trivet.compile(make_model(nodes, {"x": (np.float32, ["n"])}), executor="graph")
    assert_same(model(noise(5)), i64([range(5)]))


@pytest.mark.parametrize("axis", [None, 1])
@pytest.mark.parametrize("ordered", [0, 1])
def test_unique(axis, ordered):
    attributes = f"sorted={ordered}" + ("" if axis is None else f", axis={axis}")
    inputs = {"x": (np.int64, ["a", "b"])}
    model = trivet.compile(
        make_model(f"y, f, i, c = Unique<{attributes}>(x)", inputs, outputs="yfic")
    )
    for shape in [(3, 50), (1, 7), (2, 1), (2, 0)]:
        x = np.random.default_rng(0).integers(-1, 2, shape)
        values, first, inverse, counts = np.unique(x, True, True, True, axis=axis)
        order = np.arange(first.size) if ordered else first.argsort()
        expected = [
            values.take(order, axis),
            first[order],
            order.argsort()[inverse.ravel()],
            counts[order],
        ]
        for ours, theirs in zip(model(x), expected, strict=True):
            assert_same(ours, theirs)


def test_unique_has_one_nan_and_one_zero():
    x = f32([np.nan, 0.0, 1, -0.0, np.nan])
    assert_same(trivet.compile(make_model("y = Unique(x)", {"x": x}))(x), np.unique(x))


@pytest.mark.parametrize(("centred", "floor"), [(0, ", floor"), (1, "")])
def test_non_max_suppression(centred, floor):
    inputs = {
        "boxes": (np.float32, ["batch", "n", 4]),
        "scores": (np.float32, ["batch", 3, "n"]),
        "most": i64([0]),
    }
    source = make_model(
        f"y = NonMaxSuppression<center_point_box={centred}>(boxes, scores, most, overlap{floor})",
        inputs,
        {"overlap": f32([0.3]), "floor": f32([1])},
    )
    model = trivet.compile(source)
    oracle = onnxruntime.InferenceSession(source.SerializeToString())
    for batch, count, most in [(2, 3000, 2**63 - 1), (2, 40, 3), (1, 1, 5), (1, 9, 0), (1, 0, 5)]:
        feed = {
            "boxes": noise(batch, count, 4),
            "scores": noise(batch, 3, count),
            "most": i64([most]),
        }
        assert_same(model(**feed), oracle.run(None, feed)[0])


@pytest.mark.parametrize("size", [3, "n"])
def test_determinants_pivot(size):
    model = trivet.compile(make_model("y = Det(x)", {"x": (np.float64, ["batch", size, size])}))
    for n in (3,) if size == 3 else (0, 1, 2, 9):
        # The second has zeros down most of its diagonal, and the third is singular.
        x = np.stack([noise(n, n), np.eye(n)[::-1], np.ones((n, n))]).astype(np.float64)
        assert_same(model(x), np.linalg.det(x), rtol=1e-12, atol=0)


def test_sizes_that_come_from_data():
    nodes = """t = Tile(x, repeats) p = Pad<mode="reflect">(t, pads)
        s = Slice(p, start, end, last, step) y, i = TopK(s, k) z = OneHot(i, depth, values)"""
    feed = {"x": noise(2, 5), "repeats": i64([2, 3]), "pads": i64([1, -2, 0, 3])}
    feed |= {"step": i64([-2]), "k": i64([4]), "depth": f32(6)}
    weights = {"start": i64([99]), "end": i64([1]), "last": i64([-1]), "values": f32([-1, 3])}
    source = make_model(nodes, feed, weights, outputs="yz")
    model = trivet.compile(source)
    expected = onnxruntime.InferenceSession(source.SerializeToString()).run(None, feed)
    for ours, theirs in zip(model(**feed), expected, strict=True):
        assert_same(ours, theirs)
    with pytest.raises(trivet.InputError, match="cannot take 8 of the 7 elements"):
        model(**feed | {"k": i64([8])})
    with pytest.raises(trivet.InputError, match="a step cannot be 0"):
        model(**feed | {"step": i64([0])})
