"""ONNX's and ONNX Runtime's ways to ask for a GPU."""

import pytest
from gpus import calls, needs_llvm, needs_mock
from numpy.testing import assert_array_equal
from small_models import B, W, X, linear

import trivet

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


@pytest.mark.parametrize(
    ("arguments", "used"),
    [
        ({"providers": ["TensorrtExecutionProvider", CUDA, CPU]}, [CUDA, CPU]),
        ({"providers": [CUDA], "provider_options": [{"device_id": "0"}]}, [CUDA, CPU]),
        ({"target": "cuda"}, [CUDA, CPU]),
        pytest.param({"providers": [CPU, CUDA]}, [CPU], marks=needs_llvm),
        pytest.param({"providers": [CUDA], "target": "cpu"}, [CPU], marks=needs_llvm),
    ],
)
def test_a_session_takes_the_first_provider_that_it_can(arguments, used):
    session = trivet.InferenceSession(linear(), **arguments)
    assert session.get_providers() == used
    assert_array_equal(session.run(None, {"x": X})[0], X @ W + B)


@needs_mock
def test_a_session_runs_on_the_gpu_that_is_named():
    second = [(CUDA, {"device_id": 1})]
    session = trivet.InferenceSession(linear(), providers=second)
    assert session.get_provider_options()[CUDA] == {"device_id": "1"}
    before = calls("cuGraphLaunch")
    session.run(None, {"x": X})
    assert calls("cuGraphLaunch") == before + 1
    with pytest.raises(trivet.DeviceError, match="Mock 75 is too old"):
        trivet.InferenceSession(linear(), providers=second, target="cuda:sm_90").run(None, {"x": X})


def test_the_backend():
    backend = trivet.onnx_backend
    assert backend.supports_device("CUDA")
    assert_array_equal(backend.run_model(linear(), [X], "CUDA:0")[0], X @ W + B)
    with pytest.raises(trivet.DeviceError, match='there is no GPU "cuda:99"'):
        backend.prepare(linear(), "CUDA:99")
