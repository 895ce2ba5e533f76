"""Quantised convolutions and ONNX Runtime's QLinear operators, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from numpy.testing import assert_array_equal
from onnx_cases import f32, noise
from onnxruntime import quantization
from quantised_models import codes, scales, with_domain
from torch import nn

import trivet

TYPES = [np.uint8, np.int8]


def theirs(model, feed):
    """Unoptimised, and so in float32 between the nodes of a QDQ file."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)[0]


def parameters(dtype):
    shift = np.iinfo(dtype).min
    zeros = {name: dtype(zero + shift) for name, zero in {"az": 120, "bz": 7, "yz": 100}.items()}
    return {"as": f32(0.021), "bs": f32(0.033), "ys": f32(0.047), "ps": f32(1 / 256), **zeros}


def assert_within_a_step(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert abs(found.astype(int) - expected).max() <= 1
    assert np.mean(found != expected) < 0.05


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    "node",
    [
        "QLinearAdd(a, as, az, b, bs, bz, ys, yz)",
        "QLinearMul(a, as, az, b, bs, bz, ys, yz)",
        "QLinearSigmoid(a, as, az, ps, bz)",
        "QLinearLeakyRelu<alpha=0.2>(a, as, az, bs, yz)",
        "QLinearSoftmax<opset=13, axis=1>(a, as, az, ps, bz)",
        "QLinearSoftmax<opset=11, axis=2>(a, as, az, ps, bz)",
        "QLinearGlobalAveragePool(a, as, az, ps, yz)",
        "QLinearGlobalAveragePool<channels_last=1>(a, as, az, ps, yz)",
        "QLinearAveragePool<kernel_shape=[3,2], pads=[1,0,1,1]>(a, as, az, bs, yz)",
        "QLinearAveragePool<kernel_shape=[3,3], strides=[2,2], channels_last=1>(a, as, az, bs, yz)",
        "QLinearConcat<axis=-3>(ys, yz, a, as, az, a, bs, bz, a, ys, yz)",
        "QLinearWhere(c, a, as, az, b, bs, bz, ys, yz)",
        "NhwcMaxPool<kernel_shape=[2,3], pads=[1,1,0,1]>(a)",
        "QuantizeLinear(x, as, az)",
    ],
)
def test_an_operator_gives_what_onnx_runtime_does(node, dtype):
    feed = {"a": codes(dtype, 2, 9, 6, 7), "b": codes(dtype, 9, 1, 7)}
    feed |= {"c": noise(6, 7) > 0, "x": noise(40)}
    model = with_domain(f"y = com.microsoft.{node}", feed, parameters(dtype))
    assert_within_a_step(trivet.compile(model).run(feed)["y"], theirs(model, feed))


def test_a_zero_point_that_is_left_out_is_zero():
    feed, given = {"a": codes(np.int8, 9, 6), "b": codes(np.int8, 6)}, parameters(np.int8)
    model = with_domain('y = com.microsoft.QLinearAdd(a, as, "", b, bs, "", ys)', feed, given)
    total = (feed["a"] * given["as"] + feed["b"] * given["bs"]) / given["ys"]
    expected = np.rint(total).clip(-128, 127).astype(np.int8)
    assert_within_a_step(trivet.compile(model).run(feed)["y"], expected)


def test_a_mean_and_a_decoding_are_as_defined():
    feed, given = {"a": codes(np.uint8, 2, 9, 6)}, parameters(np.uint8)
    nodes = """m = com.microsoft.QLinearReduceMean<axes=[-1], keepdims=0>(a, as, az, bs, yz)
               y = com.microsoft.DequantizeLinear(m, bs, yz)"""
    mean = ((feed["a"] - f32(120)) * given["as"]).mean(-1)
    found = trivet.compile(with_domain(nodes, feed, given)).run(feed)["y"]
    assert_array_equal(found, np.rint(mean / given["bs"]) * given["bs"], strict=True)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("QLinearAdd(x, as, az, a, bs, bz, ys, yz)", "8-bit integers"),
        ("QLinearSigmoid(a, az, az, ys, yz)", "a scale must hold floats"),
        ("QLinearSigmoid(a, as, az, ys, ys)", "zero point must hold u8"),
        ("QLinearConcat<axis=0>(ys, yz, a, as)", "three inputs for each part"),
    ],
)
def test_a_malformed_operator_is_refused(node, message):
    feed = {"a": codes(np.uint8, 4), "x": noise(4)}
    with pytest.raises(trivet.ModelError, match=message):
        trivet.compile(with_domain(f"y = com.microsoft.{node}", feed, parameters(np.uint8)))


@pytest.mark.parametrize("groups", [1, 4, 32])
@pytest.mark.parametrize("domain", ["", "com.microsoft."])
def test_qlinear_conv_has_onnx_runtimes_bits(groups, domain):
    # With unsigned weights, its own sums are exact on every CPU.
    feed = {"a": codes(np.uint8, 2, 32, 32, 32)}
    weights = {"w": codes(np.uint8, 32, 32 // groups, 3, 3), "ws": scales(32) / 8}
    weights |= {"wz": np.full(32, 125, np.uint8), "c": codes(np.int16, 32).astype(np.int32)}
    attributes = f"group={groups}, pads=[1,1,1,1]{', channels_last=1' * bool(domain)}"
    nodes = f"y = {domain}QLinearConv<{attributes}>(a, as, az, w, ws, wz, ys, yz, c)"
    model = with_domain(nodes, feed, weights | parameters(np.uint8))
    assert_array_equal(trivet.compile(model).run(feed)["y"], theirs(model, feed), strict=True)


def test_conv_integer_takes_a_zero_that_is_found_as_it_runs():
    feed, weights = {"x": noise(1, 16, 20, 20)}, {"w": codes(np.uint8, 24, 16, 3, 3)}
    nodes = "a, s, z = DynamicQuantizeLinear(x)  y = ConvInteger<pads=[1,1,1,1]>(a, w, z, wz)"
    model = with_domain(nodes, feed, weights | {"wz": np.uint8(140)})
    compiled = trivet.compile(model)
    assert_array_equal(compiled.run(feed)["y"], theirs(model, feed), strict=True)
    assert any(row.kernel.startswith("integer_gemm") for row in compiled.profile(feed).kernels)


@pytest.mark.parametrize("dtype", TYPES)
def test_weights_that_are_quantised_alone_stay_bytes(dtype, tmp_path):
    feed = {"x": noise(1, 256, 14, 14)}
    weights = {"w": codes(dtype, 256, 256, 3, 3), "s": scales(256) / 64, "z": codes(dtype, 256)}
    nodes = "d = DequantizeLinear<axis=0>(w, s, z)  y = Conv<pads=[1,1,1,1]>(x, d)"
    model = with_domain(nodes, feed, weights)
    compiled, expected = trivet.compile(model), theirs(model, feed)
    assert abs(compiled.run(feed)["y"] - expected).max() < 1e-5 * abs(expected).max()
    compiled.save(tmp_path / "a.trivet")
    assert (tmp_path / "a.trivet").stat().st_size < 1.2 * model.ByteSize()
    rounded = trivet.compile(model, precision="int8", calibration=[feed])
    assert not np.array_equal(
        rounded(feed["x"]), trivet.compile(model, precision="int8")(feed["x"])
    )
    assert any(row.kernel.startswith("integer_gemm") for row in rounded.profile(feed).kernels)


@pytest.mark.parametrize("dtype", TYPES)
def test_float_weights_that_the_file_rounds_are_convolved_in_integers(dtype):
    feed = {"a": codes(dtype, 1, 32, 9, 9)}
    # Some are ties, and some lie beyond the codes.
    weights = {"w": np.rint(noise(48, 32, 3, 3) * 200) / 64, "s": np.full(48, 1 / 32, np.float32)}
    nodes = """q = QuantizeLinear<axis=0>(w, s, z)  d = DequantizeLinear<axis=0>(q, s, z)
               x = DequantizeLinear(a, ps, az)  y = Conv<strides=[2,2]>(x, d)"""
    model = with_domain(nodes, feed, weights | parameters(dtype) | {"z": codes(dtype, 48)})
    compiled = trivet.compile(model)
    assert_array_equal(compiled.run(feed)["y"], theirs(model, feed), strict=True)
    assert any(row.kernel.startswith("integer_gemm") for row in compiled.profile(feed).kernels)


class Blocks(nn.Module):
    def __init__(self, up):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2))
        self.block = nn.Sequential(
            *(nn.Conv2d(32, 64, 1), nn.ReLU6(), nn.Conv2d(64, 64, 3, padding=1, groups=64)),
            *(nn.SiLU(), nn.Conv2d(64, 32, 3, padding=1, groups=2)),
        )
        self.up = nn.ConvTranspose2d(64, *up)

    def forward(self, x):
        x = self.stem(x)
        return self.up(torch.cat([x + self.block(x), nn.functional.avg_pool2d(x, 3, 1, 1)], 1))


@pytest.mark.parametrize(
    ("up", "options"),
    [
        ((32, 3, 2, 1, 1), {"per_channel": True}),
        ((8, 2, 2), {"per_channel": True, "activation_type": quantization.QuantType.QUInt8}),
        ((4, 3, 2), {}),
    ],
    ids=["phases", "patches", "overlaps"],
)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_qdq_file_is_convolved_in_integers(up, options, tmp_path):
    torch.manual_seed(0)
    feed, source, path = {"x": noise(1, 3, 24, 24)}, tmp_path / "a.onnx", tmp_path / "b.onnx"
    example = (torch.from_numpy(feed["x"]),)
    torch.onnx.export(Blocks(up).eval(), example, source, input_names=["x"], dynamo=False)
    samples = iter([feed])
    reader = type("Reader", (), {"get_next": lambda _: next(samples, None)})
    quantization.quantize_static(source, path, reader(), **options)
    model, expected = trivet.compile(path), theirs(onnx.load(path), feed)
    step = np.diff(np.unique(expected)).min()
    found = model(feed["x"])
    assert abs(found - expected).max() < 2.5 * step
    assert np.mean(abs(found - expected) > step / 2) < 0.02
    kernels = {row.kernel.rsplit("_", 1)[0] for row in model.profile(feed).kernels}
    assert "integer_gemm" in kernels
    assert not kernels & {"gemm", "winograd"}
