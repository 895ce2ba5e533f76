"""TVM's calls, on a GPU."""

import gpus  # noqa: F401 (it skips these tests where there is no driver)
import pytest
from numpy.testing import assert_array_equal
from small_models import B, W, X, linear

import trivet
from trivet import tvm
from trivet.tvm import relay
from trivet.tvm.contrib import graph_runtime

TARGET = "cuda -model=t4 -libs=cublas,cudnn"


def test_a_saved_library(tmp_path):
    mod, params = relay.frontend.from_onnx(linear(), {"x": (2, 4)})
    graph, lib, params = relay.build(mod, TARGET, params=params)
    lib.export_library(tmp_path / "m.so")
    module = graph_runtime.create(graph, tvm.runtime.load_module(tmp_path / "m.so"), tvm.gpu())
    module.load_params(relay.save_param_dict(params))
    module.set_input("x", tvm.nd.array(X, ctx=tvm.gpu()))
    assert len(module.module.time_evaluator("run", tvm.gpu(), number=1, repeat=2)().results) == 2
    assert_array_equal(module.get_output(0).asnumpy(), X @ W + B)
    assert module.get_output(0).device == tvm.cuda(0)
    with pytest.raises(trivet.InputError, match="compile it for the target"):
        graph_runtime.create(graph, lib, tvm.cpu())


@pytest.mark.parametrize("kind", ["graph", "vm"])
def test_an_executor(kind):
    mod, params = relay.frontend.from_onnx(linear())
    function = relay.create_executor(kind, mod, tvm.gpu(), TARGET).evaluate()
    assert_array_equal(function(X, **params).numpy(), X @ W + B)


def test_which_gpus_exist():
    assert (tvm.gpu().exist, tvm.gpu(99).exist) == (True, False)
