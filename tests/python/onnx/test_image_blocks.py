"""Blocks of vision networks: the results are ONNX Runtime's, with no pass that only moves data."""

import numpy as np
import pytest
from onnx_cases import emit, f32, i64, make_model, noise
from onnx_oracles import launches_that_match

CHANNELS = 18
WEIGHTS = {
    "stem": noise(CHANNELS, 3, 3, 3),
    "mix": noise(CHANNELS, CHANNELS, 1, 1),
    "head": noise(5, CHANNELS, 1, 1),
    "bias": noise(CHANNELS),
    "variance": noise(CHANNELS) ** 2 + 1,
}
NORM = "BatchNormalization({}, bias, bias, bias, variance)"


def block(nodes, weights, shapes):
    """`nodes` make `z` from `a`, between two convolutions. The sizes that differ are symbolic."""
    sizes = [s[0] if len(set(s)) == 1 else f"n{i}" for i, s in enumerate(zip(*shapes, strict=True))]
    text = f"s = Conv<pads=[1, 1, 1, 1]>(x, stem) a = Relu(s) {nodes} y = Conv(z, head)"
    return make_model(text, {"x": (np.float32, sizes)}, WEIGHTS | weights)


def other_kernels(model, shapes, folder):
    """The kernels of the launches that have no convolution or pool."""
    kernels = [name.split("_")[0] for name in launches_that_match(model, shapes, folder)]
    return [name for name in kernels if name in ("elementwise", "partitioned", "reduce")]


ANY_SIZE = [(1, 3, 5, 7), (2, 3, 6, 3)]
ANY_BATCH = [(1, 3, 5, 7), (2, 3, 5, 7)]
BLOCKS = {
    "squeeze and excite": (
        "g = GlobalAveragePool(a) e = Conv(g, mix) k = Sigmoid(e) z = Mul(a, k)",
        {},
        ["elementwise", "reduce"],  # The first makes one float of the number of pixels.
    ),
    "pad": (
        "p = Pad(a, pads) z = Conv<strides=[2, 2]>(p, mix)",
        {"pads": i64([0, 0, 0, 1] * 2)},
        [],
    ),
    "transition": (
        f"n = {NORM.format('a')} c = Conv(n, mix, bias)"
        "z = AveragePool<kernel_shape=[2, 2], strides=[2, 2]>(c)",
        {},
        [],
    ),
    "pool branch": (
        "z = AveragePool<kernel_shape=[3, 3], pads=[1, 1, 1, 1], count_include_pad=1>(a)",
        {},
        [],
    ),
    "fire": (
        "c = Conv(a, half) d = Conv(a, other) j = Concat<axis=1>(c, d) r = Relu(j)"
        "z = MaxPool<kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1>(r)",
        {"half": noise(7, CHANNELS, 1, 1), "other": noise(11, CHANNELS, 1, 1)},
        [],
    ),
    "strided projection": (
        "c = Conv(a, mix) r = Add(c, a) z = Conv<strides=[2, 3]>(r, mix)",
        {},
        [],
    ),
    "feature pyramid": (
        "u = Resize(a, , twice) c = Conv(u, mix) z = Add(c, u)",
        {"twice": f32([1, 1, 2, 3])},
        [],
    ),
}


@pytest.mark.parametrize("name", BLOCKS)
def test_a_block_needs_no_other_kernels(name, tmp_path):
    nodes, weights, expected = BLOCKS[name]
    assert other_kernels(block(nodes, weights, ANY_SIZE), ANY_SIZE, tmp_path) == expected


def test_shuffled_channels_stay_last(tmp_path):
    nodes = """
        g = Reshape(a, split) t = Transpose<perm=[0, 2, 1, 3, 4]>(g) m = Reshape(t, merged)
        c = Conv(m, mix) z = Add(c, m)
    """
    model = block(nodes, {"split": i64([0, 2, 9, 5, 7]), "merged": i64([0, 18, 5, 7])}, ANY_BATCH)
    assert other_kernels(model, ANY_BATCH, tmp_path) == []
    assert "[n0,18,5,7]" not in emit(model, "graph", tmp_path)


@pytest.mark.parametrize(
    ("attributes", "kernel"),
    [
        ("strides=[2, 2], pads=[1, 1, 1, 1]", (4, 4)),
        ("strides=[2, 2], pads=[1, 1, 1, 1], output_padding=[1, 0]", (3, 3)),
        ("strides=[3, 1], dilations=[1, 2], pads=[2, 1, 0, 1]", (5, 2)),
        ("strides=[2, 2]", (2, 2)),
        ("strides=[2, 1], pads=[1, 0, 1, 0], group=18", (4, 1)),
    ],
)
def test_a_transposed_convolution_takes_its_batch_norm(attributes, kernel, tmp_path):
    nodes = f"t = ConvTranspose<{attributes}>(a, w, bias) n = {NORM.format('t')} z = LeakyRelu(n)"
    weights = {"w": noise(CHANNELS, 1 if "group" in attributes else CHANNELS, *kernel)}
    assert other_kernels(block(nodes, weights, ANY_SIZE), ANY_SIZE, tmp_path) == []


def test_a_transposed_convolution_of_one_pixel_multiplies_no_padding(tmp_path):
    shapes = [(1, 3, 1, 1), (2, 3, 1, 1)]
    model = block("z = ConvTranspose(a, w)", {"w": noise(CHANNELS, CHANNELS, 4, 3)}, shapes)
    assert other_kernels(model, shapes, tmp_path) == []
    assert "size=[4,3]" not in emit(model, "graph", tmp_path)


def test_a_dense_layer_reads_an_image_as_it_lies(tmp_path):
    nodes = "a = Conv(x, stem) f = Flatten(a) g = Gemm<transB=1>(f, w) y = Mul(g, scale)"
    weights = WEIGHTS | {"w": noise(19, CHANNELS * 3 * 5), "scale": f32(range(19))}
    model = make_model(nodes, {"x": (np.float32, ["batch", 3, 5, 7])}, weights)
    assert other_kernels(model, ANY_BATCH, tmp_path) == []
    assert emit(model, "graph", tmp_path).count("transpose(") == 1, "only the input's"
