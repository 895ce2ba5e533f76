"""Compares a small model's results with those of another implementation."""

import re

import onnxruntime
from onnx.reference import ReferenceEvaluator
from onnx_cases import assert_networks_agree, assert_same, emit, make_model, noise

import trivet


def assert_matches_oracle(nodes, feeds, weights=None, opset=20, reference=False):
    """One compilation must serve all of `feeds`: the sizes that differ among them are symbolic.

    The oracle is ONNX Runtime, or with `reference` ONNX's own evaluator.
    """
    inputs = {}
    for name, first in feeds[0].items():
        sizes = zip(*(feed[name].shape for feed in feeds), strict=True)
        shape = [s[0] if len(set(s)) == 1 else f"{name}{i}" for i, s in enumerate(sizes)]
        inputs[name] = (first.dtype, shape)
    model = make_model(nodes, inputs, weights, opset=opset)
    compiled = trivet.compile(model)
    oracle = (
        ReferenceEvaluator(model)
        if reference
        else onnxruntime.InferenceSession(model.SerializeToString())
    )
    for feed in feeds:
        assert_same(compiled.run(feed)["y"], oracle.run(None, feed)[0], atol=2e-5)


def launches_that_match(model, shapes, folder):
    """Checks both executors against ONNX Runtime for each shape of `x`, and names the launches."""
    oracle = onnxruntime.InferenceSession(model.SerializeToString())
    trivet.compile(model).save(folder / "model.trivet")
    for executor in ["auto", "vm"]:
        compiled = trivet.load(folder / "model.trivet", executor=executor)
        for shape in shapes:
            feed = {"x": noise(*shape)}
            assert_networks_agree(compiled.run(feed).values(), oracle.run(None, feed))
    return re.findall(r"launch (\w+)", emit(model, "program", folder))
