"""float16 and bfloat16: conversions, the ways in and out, and where a model rounds."""

import platform
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import torch
from onnx import helper
from onnx_cases import f32, i64, make_model, noise

import trivet

BF16 = ml_dtypes.bfloat16
TARGETS = ["cpu", "cpu:sse"] if platform.machine() == "x86_64" else ["cpu"]  # SSE lacks F16C.
halves = pytest.mark.parametrize("half", [np.float16, BF16])


def number(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def cast(x, to, **options):
    model = make_model(f"y = Cast<to={number(to)}>(x)", {"x": x})
    return trivet.compile(model, **options)(x)


def assert_equal(actual, expected):
    assert actual.dtype == expected.dtype
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(f32(actual), f32(expected), strict=True)


def every_value(half):
    return np.arange(2**16, dtype=np.uint16).view(half)


@halves
@pytest.mark.parametrize("target", TARGETS)
def test_every_value_and_every_tie(half, target):
    values = every_value(half)
    with np.errstate(invalid="ignore", over="ignore"):
        wide = values.astype(np.float32)
        assert_equal(cast(values, np.float32, target=target), wide)
        ties = (wide[:-1].astype(float) / 2 + wide[1:].astype(float) / 2).astype(np.float32)
        near = [wide, ties, np.nextafter(ties, f32(np.inf)), np.nextafter(ties, f32(-np.inf))]
        x = np.concatenate([*near, f32([65519.99, 65520, 1e30, 3.4e38])])
        assert_equal(cast(x, half, target=target), x.astype(half))


@pytest.mark.parametrize(
    ("x", "half", "expected"),
    [
        (np.array([1 + 2**-11 + 2**-40, 2**-25 + 2**-70]), np.float16, [1 + 2**-10, 2**-24]),
        (np.array([-1 - 2**-8 - 2**-40, 1e300]), BF16, [-1 - 2**-7, np.inf]),
        (np.array([2**30 + 2**22 + 1], np.int32), BF16, [2**30 + 2**23]),
        (i64([2**62 + 2**54 + 1, -(2**62) - 2**54 - 1]), BF16, [2**62 + 2**55, -(2**62) - 2**55]),
        (np.array([2**63 + 2**55 + 1], np.uint64), BF16, [2.0**63 + 2**56]),
    ],
)
def test_a_cast_rounds_only_once(x, half, expected):
    expected = f32(expected).astype(half)
    assert_equal(cast(x, half), expected)
    folded = make_model(f"y = Cast<to={number(half)}>(x)", {}, {"x": x})
    assert_equal(trivet.compile(folded)(), expected)


@halves
@pytest.mark.parametrize("level", [0, 3])
def test_each_node_rounds_once(half, level):
    x = (noise(5, 300) * 30).astype(half)
    model = make_model("s = ReduceMean(x, axes) y = Sub(x, s)", {"x": x}, {"axes": i64([1])})
    mean = x.astype(float).mean(1, keepdims=True).astype(half)
    assert_equal(trivet.compile(model, opt_level=level)(x), (f32(x) - f32(mean)).astype(half))


@pytest.mark.parametrize("target", ["cpu:sse", "cpu:avx2", "cpu:avx512", "cpu:neon"])
def test_no_conversion_calls_a_library(target):
    """Linking refuses a kernel that does."""
    kinds = [np.bool_, np.int8, np.uint64, np.int64, np.float32, np.float64, np.float16, BF16]
    casts = [(a, b) for a in kinds for b in kinds if a != b and {a, b} & {np.float16, BF16}]
    inputs = {f"x{i}": (a, ["n"]) for i, (a, _) in enumerate(casts)}
    nodes = " ".join(f"y{i} = Cast<to={number(b)}>(x{i})" for i, (_, b) in enumerate(casts))
    outputs = [f"y{i}" for i in range(len(casts))]
    model = trivet.compile(make_model(nodes, inputs, outputs=outputs), target=target)
    assert [info.dtype for info in model.outputs] == [b for _, b in casts]


def test_weights_in_blocks_with_half_scales_are_packed(tmp_path):
    x = noise(3, 128).astype(np.float16)
    steps, zero = (noise(128, 64) * 20).astype(np.int8), noise(4, 64).astype(np.int8)
    scale = (noise(4, 64) / 50).astype(np.float16)
    nodes = "w = DequantizeLinear<axis=0, block_size=32>(steps, scale, zero) y = MatMul(x, w)"
    source = make_model(nodes, {"x": x}, {"steps": steps, "scale": scale, "zero": zero}, opset=21)
    w = (f32(steps - zero.repeat(32, 0)) * scale.repeat(32, 0)).astype(np.float16)
    np.testing.assert_allclose(trivet.compile(source)(x), f32(x) @ f32(w), rtol=2**-11, atol=1e-5)
    (tmp_path / "m.onnx").write_bytes(source.SerializeToString())
    command = ["trivet", "compile", "m.onnx", "--emit", "fused"]
    assert b"columns=[64]" in subprocess.check_output(command, cwd=tmp_path)


def test_a_result_has_the_type_of_the_first_float_input():
    inputs = {"a": f32([1.001]), "b": np.array([3.5], np.float16)}
    model = make_model("y = Pow(a, b) z = Pow(b, a)", inputs, outputs=("y", "z"))
    assert [info.dtype for info in trivet.compile(model).outputs] == [np.float32, np.float16]


@halves
def test_elements_that_are_stored_as_integers(half):
    values = f32([1.5, -2, np.inf]).astype(half)
    model = make_model("y = Identity(w)", {})
    model.graph.initializer.append(helper.make_tensor("w", number(half), [3], values))
    assert model.graph.initializer[0].int32_data
    assert_equal(trivet.compile(model)(), values)


@halves
def test_wider_floats_are_taken_for_inputs_and_params(half):
    x, w = noise(4), noise(2, 4)[0].astype(float)
    source = make_model("y = Add(x, w)", {"x": (half, [4])}, {"w": np.zeros(4, half)})
    model = trivet.compile(source, params={"w": w})
    assert_equal(model(x), (f32(x.astype(half)) + f32(w.astype(half))).astype(half))
    assert model.sample_inputs()["x"].dtype == half


@pytest.mark.parametrize(("half", "theirs"), [(np.float16, torch.half), (BF16, torch.bfloat16)])
def test_tensors_and_strided_arrays(half, theirs):
    model = trivet.compile(make_model("y = Neg(x)", {"x": (half, [3, 2])}))
    x = noise(2, 3)
    assert_equal(model(x.astype(half).T), (-x).astype(half).T)
    tensor = torch.from_numpy(x).to(theirs).T
    y = model(tensor)
    assert y.dtype == theirs
    assert torch.equal(y, -tensor)


def test_bfloat16_arrays_say_which_package_they_need(monkeypatch):
    model = trivet.compile(make_model("y = Cast<to=16>(x)", {"x": f32([1])}))
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    assert "y: bfloat16[1]" in repr(model)
    with pytest.raises(ImportError, match="pip install ml_dtypes"):
        model(f32([1]))


@halves
def test_the_command_reads_and_writes_them(half, tmp_path):
    x = f32([1.5, -3]).astype(half)
    (tmp_path / "m.onnx").write_bytes(make_model("y = Neg(x)", {"x": x}).SerializeToString())
    np.savez(tmp_path / "in.npz", x=x)
    command = ["trivet", "run", "m.onnx", "-i", "in.npz"]
    assert b"[-1.5, 3]" in subprocess.check_output(command, cwd=tmp_path)
    subprocess.check_call([*command, "-o", "out.npz"], cwd=tmp_path)
    assert_equal(np.load(tmp_path / "out.npz")["y"].view(half), -x)
