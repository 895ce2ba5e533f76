"""What `trivet.compile` takes, and what a model tells of itself."""

import re

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_array_equal
from onnx_cases import assert_same, f32, make_model, noise
from small_models import B, W, X, linear, run_python

import trivet


@pytest.fixture
def onnx_file(tmp_path):
    path = tmp_path / "modèle à.onnx"
    path.write_bytes(linear().SerializeToString())
    return path


@pytest.mark.parametrize(
    "source",
    [
        pytest.param(str, id="str"),
        pytest.param(lambda path: path, id="Path"),
        pytest.param(lambda path: path.read_bytes(), id="bytes"),
        pytest.param(lambda path: memoryview(path.read_bytes()), id="memoryview"),
        pytest.param(lambda _: linear(), id="ModelProto"),
    ],
)
def test_sources(source, onnx_file):
    assert_array_equal(trivet.compile(source(onnx_file))(X), X @ W + B)


def test_zoo():
    assert trivet.compile("zoo:mlp").outputs[0].shape[-1] == 10


def test_signature():
    model = trivet.compile(linear())
    assert model.inputs == [trivet.TensorInfo("x", np.dtype("float32"), ("batch", 4))]
    assert model.outputs == [trivet.TensorInfo("y", np.dtype("float32"), ("batch", 3))]
    assert repr(model) == "<trivet.Model (x: float32[batch,4]) -> (y: float32[batch,3])>"


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({"dims": {"batch": 2}}, (2, 3)),
        ({"dims": {"batch": np.int64(2)}}, (2, 3)),
        ({"shapes": {"x": (2, 4)}}, (2, 3)),
        ({"shapes": {"x": ["rows", 4]}}, ("rows", 3)),
        ({"dtypes": {"x": np.float32}}, ("batch", 3)),
        ({"dtypes": {"x": "f32"}}, ("batch", 3)),
        ({"opt_level": 0}, ("batch", 3)),
        ({"executor": "vm"}, ("batch", 3)),
    ],
    ids=str,
)
def test_options(options, shape):
    model = trivet.compile(linear(), **options)
    assert model.outputs[0].shape == shape
    assert_array_equal(model(X), X @ W + B)


def test_params_replace_weights():
    doubled = (2 * W).T.copy().T
    model = trivet.compile(linear(), params={"w": doubled})
    doubled[:] = 0
    assert_array_equal(model(X), 2 * X @ W + B)


def test_params_from_a_file(tmp_path):
    np.savez(tmp_path / "params.npz", b=-B)
    assert_array_equal(trivet.compile(linear(), params=tmp_path / "params.npz")(X), X @ W - B)


def test_params_bind_inputs():
    model = trivet.compile(linear(), params={"x": X})
    assert model.inputs == []
    assert_array_equal(model(), X @ W + B)


def test_keep_inputs():
    model = trivet.compile(linear(), keep_inputs=["w"])
    assert_array_equal(model(X, w=-W), B - X @ W)


def test_version():
    assert re.fullmatch(r"\d+\.\d+\.\d+", trivet.__version__)


def test_no_framework_is_imported(onnx_file):
    script = """
        import sys, numpy, trivet
        trivet.compile(sys.argv[1])(numpy.ones((4, 2), "float32").T)
        print({"onnx", "torch"} & sys.modules.keys())
    """
    assert run_python(script, onnx_file) == "set()"


def test_a_split_weight_that_is_shared_is_stored_once():
    layers = " ".join(
        f"p{i} = Gemm<transB=1>(v{i}, upper) v{i + 1} = Mul(p{i}, half)" for i in range(6)
    )
    weights = {"w": noise(256, 128) / 8, "half": f32(0.5)}
    nodes = f"upper, lower = Split<num_outputs=2>(w) {layers}"
    x = noise(3, 128)
    source = make_model(nodes, {"v0": x}, weights, outputs=["v6"])
    model = trivet.compile(source)
    assert model._cost({})["weight_bytes"] == 128 * 128 * 4
    expected = onnxruntime.InferenceSession(source.SerializeToString()).run(None, {"v0": x})
    assert_same(model(x), expected[0], atol=1e-5)


@pytest.mark.parametrize(
    "function", [trivet.compile, trivet.import_model, trivet.verify, trivet.InferenceSession]
)
def test_a_misspelt_option_is_named(function):
    with pytest.raises(TypeError, match=r"^got an unexpected keyword argument 'precison'"):
        function("zoo:mlp", precison="fp16")
