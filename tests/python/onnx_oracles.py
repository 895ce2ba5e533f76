"""Compares a small model's results with those of another implementation."""

import onnxruntime
from onnx.reference import ReferenceEvaluator
from onnx_cases import assert_same, make_model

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
