"""Uses each library that it is given in turn, and then again with all of them loaded.

Each is first imported where it is used, and then loads all that it ever will, such as its LLVM.
"""

import sys

import numpy as np

INPUTS = dict(np.load("inputs.npz"))


def check(answer):
    np.testing.assert_allclose(answer, np.load("expected.npz")["x2"], rtol=1e-4, atol=1e-7)


def use_trivet(_):
    import pytest

    import trivet

    check(trivet.compile("model.onnx", cache=False)(**INPUTS))
    with pytest.raises(trivet.InputError, match="unknown target"):
        trivet.compile("model.onnx", target="cpu:abacus")


def use_onnx(_):
    import onnx.reference

    onnx.checker.check_model("model.onnx", full_check=True)
    check(onnx.reference.ReferenceEvaluator("model.onnx").run(None, INPUTS)[0])


def use_onnxruntime(_):
    import onnxruntime

    check(onnxruntime.InferenceSession("model.onnx").run(None, INPUTS)[0])


def use_torch(_):
    import torch

    x = INPUTS["x0"]
    product = torch.from_numpy(x) @ torch.from_numpy(x).T
    np.testing.assert_allclose(product, x @ x.T, rtol=1e-4, atol=1e-4)


def use_triton(turn):
    """Compiling for a named GPU needs no GPU."""
    import triton
    from triton.backends.compiler import GPUTarget

    @triton.jit
    def square(pointer, size: triton.language.constexpr):
        places = pointer + triton.language.arange(0, size)
        x = triton.language.load(places)
        triton.language.store(places, x * x)

    # A new size each turn, so that Triton's cache cannot answer.
    signature = {"pointer": "*fp32", "size": "constexpr"}
    source = triton.compiler.ASTSource(square, signature, {"size": 64 << turn})
    kernel = triton.compile(source, target=GPUTarget("cuda", 80, 32))
    assert "mul.f32" in kernel.asm["ptx"]
    assert kernel.asm["cubin"].startswith(b"\x7fELF")


def compile_a_module():
    import torch

    net = torch.nn.Sequential(torch.nn.Linear(200, 30), torch.nn.GELU()).eval()
    x = torch.from_numpy(INPUTS["x0"])
    with torch.no_grad():
        torch.testing.assert_close(torch.compile(net, backend="trivet")(x), net(x))


for turn in range(2):
    for name in sys.argv[1:]:
        globals()[f"use_{name}"](turn)
compile_a_module()
