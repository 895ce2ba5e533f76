"""Writes ONNX models in a line or two, and compares results."""

import subprocess

import numpy as np
import onnx
from onnx import helper, numpy_helper


def make_model(nodes, inputs, weights=None, outputs=("y",), opset=18):
    """`nodes` is in ONNX's text syntax. An input is an array like it, or a (dtype, shape)."""
    parsed = onnx.parser.parse_graph(f"g () => () {{ {nodes} }}")
    graph = helper.make_graph(
        parsed.node,
        "case",
        [_input_info(name, like) for name, like in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(x), name) for name, x in (weights or {}).items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def _input_info(name, like):
    dtype, shape = like if isinstance(like, tuple) else (like.dtype, like.shape)
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element_type, shape)


def f32(values):
    return np.array(values, np.float32)


def i64(values):
    return np.array(values, np.int64)


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def assert_same(actual, expected, rtol=1e-5, atol=1e-6):
    """Shapes, types and integers must be equal."""
    if np.issubdtype(expected.dtype, np.floating):
        np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def assert_networks_agree(actual, expected):
    """To 1e-4 of each output's largest element."""
    for ours, theirs in zip(actual, expected, strict=True):
        largest = np.abs(theirs).max()
        assert 0 < largest < np.inf
        assert_same(ours, theirs, rtol=0, atol=1e-4 * largest)


def emit(model, stage, folder):
    """What `trivet compile --emit STAGE` prints."""
    path = folder / "model.onnx"
    onnx.save(model, path)
    return subprocess.check_output(["trivet", "compile", path, "--emit", stage], text=True)
