"""Operators that read an image at positions that are data, and sizes that come from data."""

import numpy as np
import pytest
from onnx_cases import assert_same, f32, i64, make_model, noise
from onnx_oracles import assert_matches_oracle as check

import trivet


@pytest.mark.parametrize(
    ("mode", "padding", "align"),
    [
        ("nearest", "zeros", 0),
        ("nearest", "reflection", 1),
        ("linear", "zeros", 1),
        ("linear", "reflection", 0),
        ("cubic", "border", 0),
        ("cubic", "reflection", 1),
    ],
)
def test_grid_sample(mode, padding, align):
    nodes = f'y = GridSample<mode="{mode}", padding_mode="{padding}", align_corners={align}>(x, g)'
    feeds = [
        {"x": noise(1, 2, 3, 4), "g": noise(1, 5, 9, 2) * 2},
        {"x": noise(2, 2, 6, 2), "g": noise(2, 3, 11, 2)},
    ]
    check(nodes, feeds)


def test_grid_sample_along_one_axis():
    feed = {"x": noise(2, 3, 5), "g": noise(2, 9, 1)}
    check('y = GridSample<mode="cubic">(x, g)', [feed], reference=True)


@pytest.mark.parametrize(("padding", "expected"), [("zeros", [0, 0, 0]), ("border", [2, 1, 2])])
def test_positions_far_outside_are_safe(padding, expected):
    feed = {"x": f32([[[1, 2]]]), "g": f32([[[np.inf], [-np.inf], [1e30]]])}
    model = make_model(f'y = GridSample<padding_mode="{padding}">(x, g)', feed, opset=20)
    assert_same(trivet.compile(model).run(feed)["y"], f32([[expected]]))


def test_affine_grid_of_a_size_from_data():
    feeds = [{"t": noise(n, 2, 3), "s": i64([n, 1, h, 4])} for n, h in [(1, 3), (2, 5)]]
    check("y = AffineGrid(t, s)", feeds)


@pytest.mark.parametrize(
    ("attributes", "space", "result"),
    [
        ("strides=[2, 1], pads=[1, 0, 1, 1], dilations=[1, 2]", (5, 6), (3, 5)),
        ("pads=[0, 0, 0, 0]", (4, 3), (2, 2)),
    ],
)
def test_deformable_convolution(attributes, space, result):
    nodes = f"y = DeformConv<group=2, offset_group=3, {attributes}>(x, w, o, b, m)"
    feeds = [
        {"x": noise(n, 6, *space), "o": noise(n, 36, *result), "m": noise(n, 18, *result)}
        for n in (1, 2)
    ]
    check(nodes, feeds, {"w": noise(4, 3, 3, 2), "b": noise(4)}, reference=True)


BOXES = f32([[0, 0, 17, 13], [3.3, 2.1, 4, 9.7], [-6, -5, 30, 8], [5, 5, 5, 5], [40, 40, 50, 50]])


@pytest.mark.parametrize(
    ("attributes", "opset"),
    [
        ("sampling_ratio=0", 16),
        ("sampling_ratio=0", 10),
        ("sampling_ratio=3", 16),
        ('mode="max"', 16),
    ],
)
def test_roi_align(attributes, opset):
    nodes = (
        f"y = RoiAlign<output_height=2, output_width=3, spatial_scale=0.5, {attributes}>(x, r, i)"
    )
    feeds = [
        {"x": noise(2, 9, 7, 9), "r": BOXES[:count], "i": i64([1, 0, 1, 1, 0])[:count]}
        for count in (5, 2, 0)
    ]
    check(nodes, feeds, opset=opset)


def test_max_roi_pool():
    boxes = np.concatenate([f32([[1], [0], [1], [1], [0]]), BOXES], axis=1)
    feeds = [{"x": noise(2, 3, 7, width), "r": boxes[:count]} for count, width in [(5, 9), (2, 4)]]
    check("y = MaxRoiPool<pooled_shape=[2, 3], spatial_scale=0.5>(x, r)", feeds)


def test_a_box_in_no_image_is_an_error():
    feed = {"x": noise(2, 1, 4, 4), "r": BOXES[:1], "i": i64([2])}
    model = trivet.compile(make_model("y = RoiAlign<sampling_ratio=1>(x, r, i)", feed))
    with pytest.raises(trivet.InputError, match="out of range"):
        model.run(feed)


@pytest.mark.parametrize("how", ['mode="nearest"', 'mode="linear", antialias=1'])
def test_resize_by_scales_from_data(how):
    feeds = [{"x": noise(2, n), "s": f32([1, s])} for n, s in [(10, 0.7), (9, 1 / 3), (4, 2.5)]]
    check(f"y = Resize<{how}>(x, , s)", feeds)


def test_an_inexact_scale_of_a_symbolic_size():
    check("y = Resize(x, , s)", [{"x": noise(2, n)} for n in (10, 7)], {"s": f32([1, 0.7])})


def test_center_crop_pad_to_a_size_from_data():
    feeds = [{"x": noise(n, 5), "s": i64(s)} for n, s in [(4, [7, 2]), (6, [3, 8]), (2, [2, 5])]]
    check("y = CenterCropPad(x, s)", feeds, reference=True)
