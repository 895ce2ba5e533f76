"""`fast_math`: its bounds against double precision, and what it leaves exact."""

import platform
import subprocess

import numpy as np
import pytest
import torch
from onnx_cases import assert_same, emit, f32, make_model, noise

import trivet

TARGETS = ["cpu", "cpu:sse"] if platform.machine() == "x86_64" else ["cpu"]  # SSE lacks FMA.
LOWEST = np.finfo(np.float32).min
FUNCTIONS = {"Exp": torch.exp, "Erf": torch.erf, "Tanh": torch.tanh, "Sigmoid": torch.sigmoid}


def fast(name, **options):
    source = make_model(f"y = {name}(x)", {"x": (np.float32, ["n"])})
    return trivet.compile(source, fast_math=True, **options)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_relative_error_over_all_floats(name, target):
    x = np.arange(0, 2**32, 4099).astype(np.uint32).view(np.float32)  # 2,046 of each exponent.
    expected = FUNCTIONS[name](torch.from_numpy(x).double()).float().numpy()
    # Twice the least normal number, below which results may be flushed.
    assert_same(fast(name, target=target)(x), expected, rtol=1e-4, atol=2.4e-38)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_ends_are_exact(name, target):
    x = f32([0, -0.0, 200, -200, LOWEST, -LOWEST, np.inf, -np.inf, np.nan])
    y, expected = fast(name, target=target)(x), FUNCTIONS[name](torch.from_numpy(x)).numpy()
    assert_same(y, expected, rtol=0, atol=0)
    assert_same(np.signbit(y[:-1]), np.signbit(expected[:-1]))


@pytest.mark.parametrize("precision", [None, "fp16", "bf16"])
@pytest.mark.parametrize("hidden", [-np.inf, LOWEST])
def test_masked_keys_get_no_weight_at_all(hidden, precision):
    q, k, v = noise(3, 2, 21, 16)
    mask = np.zeros((2, 1, 21), np.float32)
    mask[1, :, 13:], v[1, 13:] = hidden, 1e30
    inputs = {"q": q, "k": k, "v": v, "mask": mask}
    nodes = """t = Transpose<perm=[0, 2, 1]>(k) s = MatMul(q, t) m = Add(s, mask)
               p = Softmax(m) y = MatMul(p, v)"""
    model = trivet.compile(make_model(nodes, inputs), fast_math=True, precision=precision)
    arguments = (torch.from_numpy(x).double() for x in inputs.values())
    expected = torch.nn.functional.scaled_dot_product_attention(*arguments, scale=1)
    assert_same(model(**inputs), expected.float().numpy(), rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", ["Exp", "Erf", "Tanh", "Softmax"])
def test_the_flag_makes_kernels_shorter(name, tmp_path):
    usual = emit(make_model(f"y = {name}(x)", {"x": noise(64)}), "loops", tmp_path)
    command = ["trivet", "compile", "model.onnx", "--emit", "loops", "--fast-math"]
    cheaper = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert cheaper.count("mul_add") < usual.count("mul_add")
