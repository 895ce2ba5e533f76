"""Networks at full size on the mock, which takes a minute for each. Only these sizes get the
tilings that a benchmark runs."""

import numpy as np
import pytest

import trivet


@pytest.mark.parametrize(
    ("network", "dims", "precision", "bound"),
    [
        ("bert-base", {"batch": 1, "seq": 128}, "fp16", 1e-2),
        ("resnet50", {}, "fp16", 1e-2),
        ("resnet50", {}, "fp32", 1e-4),
        ("mobilenet", {}, "fp16", 1e-2),
    ],
)
def test_agrees_with_the_cpu(network, dims, precision, bound):
    on_cpu = trivet.compile(f"zoo:{network}", dims=dims)
    inputs = on_cpu.sample_inputs()
    on_gpu = trivet.compile(f"zoo:{network}", dims=dims, target="cuda", precision=precision)
    outputs = on_gpu.run(inputs)
    for name, expected in on_cpu.run(inputs).items():
        assert np.abs(outputs[name] - expected).max() < bound * np.abs(expected).max()
