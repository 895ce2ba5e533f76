"""Transposed convolution, resizing and normalisation, in forms that the node tests lack."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_cases import assert_same, f32, i64, make_model, noise
from onnx_oracles import assert_matches_oracle

import trivet


def check(nodes, shapes, weights=None, opset=19, reference=False):
    feeds = [{"x": noise(*shape)} for shape in shapes]
    assert_matches_oracle(nodes, feeds, weights, opset, reference)


LINES = [(1, 4, 3), (2, 4, 11), (0, 4, 5)]
IMAGES = [(1, 4, 3, 4), (2, 4, 7, 5)]
VOLUMES = [(1, 4, 3, 2, 4), (2, 4, 3, 3, 5)]


@pytest.mark.parametrize(
    ("attributes", "kernel", "shapes"),
    [
        ("strides=[8], pads=[4, 4]", (4, 8, 16), LINES),
        ("strides=[2], pads=[5, 2]", (4, 3, 4), LINES),
        ("strides=[3], pads=[1, 0], output_padding=[2]", (4, 3, 3), LINES),
        ("strides=[3], pads=[2, 1], output_padding=[1]", (4, 3, 7), LINES),
        ("strides=[4]", (4, 3, 2), LINES),
        ("strides=[4], dilations=[6], group=2", (4, 3, 3), LINES),
        ("dilations=[2], pads=[1, 5]", (4, 3, 3), LINES),
        ('strides=[2], auto_pad="SAME_UPPER"', (4, 3, 3), LINES),
        ('strides=[3], auto_pad="SAME_LOWER"', (4, 3, 6), LINES),
        ("strides=[2, 2], pads=[1, 1, 1, 1], group=4", (4, 1, 4, 4), IMAGES),
        ("strides=[2, 2], pads=[1, 1, 1, 1], output_padding=[1, 1]", (4, 9, 3, 3), IMAGES),
        ("strides=[2, 3], pads=[0, 1, 2, 0], group=2", (4, 5, 3, 6), IMAGES),
        ("strides=[2, 2], output_shape=[6, 10]", (4, 2, 3, 4), IMAGES[:1]),
        ("strides=[2, 1, 2], dilations=[1, 2, 1]", (4, 2, 2, 2, 3), VOLUMES),
    ],
)
def test_transposed_convolution(attributes, kernel, shapes):
    groups = int(attributes.split("group=")[1]) if "group=" in attributes else 1
    weights = {"w": noise(*kernel), "b": noise(kernel[1] * groups)}
    check(f"y = ConvTranspose<{attributes}>(x, w, b)", shapes, weights)


@pytest.mark.parametrize(
    ("nodes", "shapes"),
    [
        ("y = Conv<dilations=[3], pads=[3, 3]>(x, w1)", LINES),
        ("y = Conv<strides=[1, 2, 1], pads=[1, 0, 1, 0, 1, 1], group=2>(x, w3)", VOLUMES),
        ("y = AveragePool<kernel_shape=[2, 2, 3], pads=[1, 0, 1, 0, 1, 1]>(x)", VOLUMES),
        ("y = LpPool<kernel_shape=[2, 3], strides=[2, 2], p=3, ceil_mode=1>(x)", IMAGES),
        ("y = LpPool<kernel_shape=[2], dilations=[2], p=1>(x)", LINES[:2]),
        ("y = GlobalLpPool(x)", VOLUMES),
        ("y = InstanceNormalization(x, c, c)", LINES),
        ("y = LpNormalization<axis=1, p=1>(x)", IMAGES),
        ("y = MeanVarianceNormalization<axes=[0, 2]>(x)", LINES[:2]),
        ("y = LRN<size=3, alpha=0.5, beta=0.6>(x)", IMAGES),
        ("z, m, y = BatchNormalization<training_mode=1>(x, c, c, c1, c2)", IMAGES),
        ('y = DepthToSpace<blocksize=2, mode="CRD">(x)', IMAGES),
        ("y = SpaceToDepth<blocksize=2>(x)", [(1, 3, 2, 4), (2, 3, 6, 2)]),
        (
            "y = Col2Im<strides=[2, 1], pads=[1, 0, 0, 1]>(x, image, block)",
            [(1, 12, 8), (2, 12, 8)],
        ),
    ],
)
def test_layers_on_symbolic_sizes(nodes, shapes):
    weights = {"w1": noise(5, 4, 3), "w3": noise(6, 2, 2, 2, 3), "c": noise(4)}
    weights |= {"c1": noise(4) + 1, "c2": abs(noise(4))}
    weights |= {"image": i64([5, 4]), "block": i64([3, 2])}
    check(nodes, shapes, {name: w for name, w in weights.items() if f" {name}" in nodes})


def test_half_precision_statistics_keep_their_own_types():
    x, scale = noise(2, 5).astype(np.float16), noise(5)
    nodes = "h = Cast<to=10>(s)  z, m = LayerNormalization(x, h)  y = RMSNormalization(x, s)"
    model = make_model(nodes, {"x": x}, {"s": scale}, ["z", "m", "y"], opset=23)
    results = trivet.compile(model).run({"x": x})
    wide = x.astype(np.float32)
    assert results["z"].dtype == np.float16
    assert_same(results["m"], wide.mean(1, keepdims=True))
    assert_same(results["y"], wide / np.sqrt((wide**2).mean(1, keepdims=True) + 1e-5) * scale)


@pytest.mark.parametrize(("opset", "length"), [(18, 2), (21, 4)])
def test_group_normalisation_has_weights_by_group_or_by_channel(opset, length):
    nodes = "h = Conv(x, w) y = GroupNormalization<num_groups=2>(h, s, b)"
    weights = {"w": noise(4, 4, 2, 2), "s": noise(length), "b": noise(length) + 1}
    check(nodes, IMAGES, weights, opset)


def test_batch_normalisation_of_each_element():
    weights = {"s": noise(4, 3), "v": abs(noise(4, 3))}
    check("y = BatchNormalization<spatial=0>(x, s, v, s, v)", [(1, 4, 3), (2, 4, 3)], weights, 7)


ALIGNMENTS = [
    "half_pixel",
    "pytorch_half_pixel",
    "half_pixel_symmetric",
    "asymmetric",
    "align_corners",
]
FILTERS = [
    'nearest_mode="round_prefer_floor"',
    'nearest_mode="round_prefer_ceil"',
    'nearest_mode="floor"',
    'nearest_mode="ceil"',
    'mode="linear"',
    'mode="linear", antialias=1',
    'mode="cubic", exclude_outside=1',
    'mode="cubic", antialias=1',
]


@pytest.mark.parametrize(("number", "how"), list(enumerate(FILTERS)))
def test_resize_on_symbolic_sizes(number, how):
    alignment = f'coordinate_transformation_mode="{ALIGNMENTS[number % len(ALIGNMENTS)]}"'
    nodes = f"y = Resize<{how}, {alignment}>(x, , s)"
    shapes = [(1, 2, 4, 3), (2, 2, 6, 17)]
    check(nodes, shapes, {"s": f32([1, 1, 1.5, 0.375])}, reference=True)


@pytest.mark.parametrize("alignment", ALIGNMENTS)
def test_nearest_resize_by_whole_factors(alignment):
    common = f'coordinate_transformation_mode="{alignment}"'
    nodes = " ".join(f"r{i} = Resize<{how}, {common}>(x, , s)" for i, how in enumerate(FILTERS[:4]))
    nodes += " y = Concat<axis=1>(r0, r1, r2, r3)"
    check(nodes, [(1, 2, 4, 3)], {"s": f32([1, 1, 2, 3])}, reference=True)


@pytest.mark.parametrize("policy", ["stretch", "not_larger", "not_smaller"])
def test_resize_to_sizes(policy):
    nodes = (
        f'y = Resize<mode="linear", axes=[-1, 2], keep_aspect_ratio_policy="{policy}">(x, , , s)'
    )
    check(nodes, IMAGES, {"s": i64([6, 5])}, reference=True)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize_between_convolutions(mode):
    nodes = f'a = Conv(x, w) r = Resize<mode="{mode}">(a, , s) b = Relu(r) y = Conv(b, w)'
    check(nodes, IMAGES, {"w": noise(4, 4, 2, 2) / 4, "s": f32([1, 1, 2, 2])})


@pytest.mark.parametrize(
    ("nodes", "opset", "scales"),
    [
        ("y = Upsample<scales=[1.0, 1.0, 2.0, 1.5]>(x)", 7, None),
        ('y = Upsample<mode="linear">(x, s)', 9, [1, 1, 2, 3]),
        ("y = Resize(x, s)", 10, [1, 1, 0.6, 1.5]),
        (
            'y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn">(x, e, s)',
            11,
            [1, 1, 2, 0.5],
        ),
        (
            'y = Resize<coordinate_transformation_mode="asymmetric",'
            ' nearest_mode="floor">(x, e, s)',
            11,
            [1, 1, 0.7, 1 / 3],
        ),
    ],
)
def test_older_forms_of_resize(nodes, opset, scales):
    weights = {"s": f32(scales), "e": f32([])} if scales else None
    check(nodes, [(1, 2, 10, 9)], weights, opset)


def test_a_region_may_reach_outside():
    nodes = """y = Resize<coordinate_transformation_mode="tf_crop_and_resize", mode="linear",
                         axes=[3, 2], extrapolation_value=9.0>(x, r, , s)"""
    check(nodes, IMAGES, {"r": f32([-0.3, 0.9, 0.7, 0.1]), "s": i64([8, 3])}, reference=True)


def test_nearest_breaks_ties_exactly():
    # Every third position is halfway between two elements, and the scale 3 / 14 has no float.
    nodes = 'y = Resize<nearest_mode="round_prefer_ceil">(x, , , s)'
    x = np.arange(14_000)
    y = trivet.compile(make_model(nodes, {"x": x}, {"s": i64([3000])})).run({"x": x})["y"]
    assert_same(y, (2 * np.arange(3000) + 1) * 14_000 // 6000)


def test_resized_integers_are_rounded_and_saturate():
    x = np.array([0, 0, 255, 255, 7], np.uint8)
    model = make_model('y = Resize<mode="cubic">(x, , s)', {"x": x}, {"s": f32([3])})
    expected = ReferenceEvaluator(model).run(None, {"x": x})[0]
    assert_same(trivet.compile(model).run({"x": x})["y"], expected)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Resize(x)", "either scales or sizes"),
        ('y = Resize<mode="area">(x, , s)', 'mode cannot be "area"'),
        ("y = Resize<axes=[2, -2]>(x, , s)", "not distinct"),
        ("y = Resize(x, , s)", "the list of scales"),
        ("n = Neg(s) y = Resize<axes=[2, 3]>(x, , n)", "a scale cannot be -2"),
        ("y = ConvTranspose<group=3>(x, w)", "do not divide into 3 groups"),
        ("y = ConvTranspose<pads=[4, 0, 4, 0]>(x, w)", "a size of -4"),
        ("y = DepthToSpace<blocksize=3>(x)", "does not divide"),
        ("y = GroupNormalization<num_groups=0>(x, s, s)", "cannot have 0 groups"),
        ("y = LpNormalization<p=3>(x)", "p must be 1 or 2"),
    ],
)
def test_mistakes_are_named(nodes, message):
    model = make_model(nodes, {"x": noise(1, 4, 3, 4)}, {"s": f32([2, 2]), "w": noise(4, 1, 2, 2)})
    with pytest.raises(trivet.ModelError, match=message):
        trivet.compile(model)
