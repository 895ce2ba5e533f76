"""`trivet.tvm`: TVM's calls, with TVM's meaning. No test here asserts a time."""

import importlib
import struct
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from small_models import B, W, X, linear, model, run_python, sum_and_difference

import trivet
from trivet import tvm
from trivet.tvm import relay
from trivet.tvm.contrib import graph_executor, graph_runtime
from trivet.tvm.contrib.debugger import debug_runtime

CPU = tvm.cpu()


def imported():
    return relay.frontend.from_onnx(linear(), {"x": (2, 4)})


def built(**changed):
    mod, params = imported()
    return relay.build(mod, "llvm", params=params | changed)


def answer(module):
    module.run(x=X)
    return module.get_output(0).asnumpy()


def compiles():
    return sum(trivet.cache_info()[:2])


def test_both_forms_of_a_build():
    result = built()
    graph, lib, params = result
    assert (graph, list(params)) == (result.get_graph_json(), list(result.get_params()))
    old = graph_runtime.create(graph, lib, ctx=CPU)
    old.set_input(**params)
    old.set_input(0, tvm.nd.array(X, ctx=CPU))
    old.run()
    out = tvm.nd.empty((2, 3))
    assert old.get_output(0, out) is out
    assert_array_equal(out.numpy(), X @ W + B)
    assert_array_equal(answer(graph_executor.GraphModule(result["default"](CPU))), X @ W + B)
    assert (old.get_num_inputs(), old.get_num_outputs()) == (1, 1)


@pytest.fixture
def saved(tmp_path):
    """The three files' contents, as a script would read them."""
    graph, lib, params = built()
    lib.export_library(tmp_path / "m.so")
    return graph, tvm.runtime.load_module(tmp_path / "m.so"), bytes(relay.save_param_dict(params))


def test_the_saved_form(saved):
    graph, lib, params = saved
    before = compiles()
    module = graph_runtime.graph_executor.create(graph, lib, CPU)
    with pytest.raises(trivet.InputError, match="without its constants"):
        answer(module)
    module.load_params(params)
    assert_array_equal(answer(module), X @ W + B)
    assert compiles() == before
    module.load_params(relay.save_param_dict(built(w=-W).get_params()))
    assert_array_equal(answer(module), X @ -W + B)
    with pytest.raises(trivet.InputError, match='"w" was folded'):
        module.set_input(w=W)


def test_one_file(tmp_path):
    built().export_library(tmp_path / "m.so")
    module = graph_executor.GraphModule(tvm.runtime.load_module(tmp_path / "m.so")["default"](CPU))
    assert_array_equal(answer(module), X @ W + B)
    with pytest.raises(trivet.InputError, match='"b" was folded'):
        module.set_input("b", B)
    with pytest.raises(trivet.InputError, match=r"may be meant for \['w'\]"):
        module.set_input(x=X, ww=W)
    with pytest.warns(UserWarning, match='"mask" is skipped'):
        module.set_input(x=X, mask=np.ones(7))


def test_files_that_do_not_belong(saved, tmp_path):
    graph, lib, params = saved
    module = graph_runtime.create(graph, lib, CPU)
    for end in range(len(params)):
        with pytest.raises(trivet.ModelError, match="cut off"):
            module.load_params(params[:end])
    mod, weights = relay.testing.mlp.get_workload(1)
    other = relay.build(mod, "llvm", params=weights)
    with pytest.raises(trivet.InputError, match="another model's"):
        module.load_params(relay.save_param_dict(weights))
    with pytest.raises(trivet.InputError, match="another compilation"):
        module.load_params(relay.save_param_dict(other.get_params()))
    module.load_params(params)
    assert_array_equal(answer(module), X @ W + B)
    with pytest.raises(trivet.ModelError, match="not TVM's params"):
        module.load_params(struct.pack("<3Q", 0x112, 0, 0))
    with pytest.raises(trivet.ModelError, match="another library"):
        graph_runtime.create(other.get_graph_json(), lib, CPU)
    with pytest.raises(trivet.ModelError, match="not Trivet's"):
        graph_runtime.create('{"nodes": []}', lib, CPU)
    with pytest.raises(trivet.ModelError, match="library that TVM or a C compiler made"):
        tvm.runtime.load_module(trivet._core.__file__)
    with pytest.raises(FileNotFoundError):
        tvm.runtime.load_module(tmp_path / "absent.so")


def test_params_are_in_tvms_format():
    """The oracle is today's TVM, which still reads and writes that format."""
    arrays = {"wé": W, "ids": np.array([1, -2]), "none": np.zeros((0, 2), "float16")}
    arrays |= {"flag": np.array([True, False]), "one": np.array(3, "uint8")}
    ours = bytes(relay.save_param_dict(arrays)).hex()
    script = """
        import sys, tvm
        params = tvm.runtime.load_param_dict(bytearray.fromhex(sys.argv[1]))
        print(bytes(tvm.runtime.save_param_dict(dict(params))).hex())
    """
    returned = relay.load_param_dict(bytes.fromhex(run_python(script, ours)))
    assert returned.keys() == arrays.keys()
    for name, array in arrays.items():
        assert_array_equal(returned[name].numpy(), array, strict=True)


def test_setting_a_folded_weight_compiles_once():
    module = graph_executor.GraphModule(built()["default"](CPU))
    before = compiles()
    module.set_input("w", 2 * W)
    module.set_input(b=-B)
    for _ in range(2):
        assert_array_equal(answer(module), X @ (2 * W) - B)
    module.set_input(w=W)
    assert_array_equal(answer(module), X @ W - B)
    assert compiles() == before + 2


def test_new_constants_are_not_lost_to_a_rebuild():
    module = graph_executor.GraphModule(built()["default"](CPU))
    module.set_input(**built(b=-B).get_params())
    assert_array_equal(answer(module), X @ W - B)
    with pytest.raises(trivet.InputError, match="would lose"):
        module.set_input(w=-W)


def test_the_last_setting_counts_and_a_bad_one_loses_nothing():
    result = built()
    module = result["default"](CPU)
    module.set_input(w=-W)
    module.set_input(**result.get_params())
    assert_array_equal(answer(module), X @ W + B)
    module = result["default"](CPU)
    module.set_input(w=-W.astype(np.float16))
    with pytest.raises(trivet.InputError, match=r'"b" has the shape \(3,\), not \(4, 3\)'):
        module.set_input(b=W)
    assert_array_equal(answer(module), X @ -W + B)


def test_a_settled_weight_is_not_ignored():
    text = "g (float[2,4] x) => (float[2,4] y) { y = Pow(x, p) }"
    mod, params = relay.frontend.from_onnx(model(text, p=np.float32([2])))
    with pytest.raises(trivet.InputError, match='"p" has shaped'):
        relay.build(mod, "llvm", params={"p": np.float32([3])})
    with pytest.raises(trivet.InputError, match='"p" shaped'):
        relay.build(mod, "llvm", params=params)["default"](CPU).set_input(p=np.float32([3]))


def test_weights_without_params_are_inputs():
    mod, params = imported()
    module = graph_executor.GraphModule(relay.build(mod, "llvm")["default"](CPU))
    module.set_input(**params)
    assert_array_equal(answer(module), X @ W + B)
    frozen, none = relay.frontend.from_onnx(linear(), freeze_params=True)
    assert_array_equal(answer(relay.build(frozen, "llvm", params=none)["default"](CPU)), X @ W + B)


def test_laxness():
    class Foreign:
        def asnumpy(self):
            return X.astype(np.int64)

    module = graph_executor.GraphModule(built()["default"](CPU))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            module.run(x=-X, colour=X)
    assert ["colour" in str(warning.message) for warning in caught] == [True]
    assert_array_equal(module.get_output(0).numpy(), -X @ W + B)
    module.run(x=Foreign())
    assert_array_equal(module.get_output(0).numpy(), X @ W + B)


def test_a_run_with_an_unset_input_can_be_timed_but_not_read():
    module = graph_executor.GraphModule(built()["default"](CPU))
    assert module.get_input("x").shape == (2, 4)
    assert module.benchmark(repeat=1, number=1).mean > 0
    module.run()
    output = module.get_output(0)
    assert (output.shape, output.dtype) == ((2, 3), "float32")
    into = tvm.nd.empty((2, 3))
    for read in (output.numpy, lambda: np.array(output), lambda: module.get_output(0, into)):
        with pytest.raises(trivet.InputError, match='"x" was not set'):
            read()
    module.get_input("x").copyfrom(0 * X)
    module.run()
    assert_array_equal(module.get_output(0).numpy(), [B, B])


@pytest.mark.parametrize(
    "misspell",
    [
        lambda module: module.run(typo=-X),
        lambda module: module.run(typo=-X, **built().get_params()),
        lambda module: module.run(x=X, typo=-W),
        lambda module: module.set_input(b=-B, typo=-W),
        lambda module: module.set_input("b", -B, typo=-W),
        lambda module: module.load_params(relay.save_param_dict({"b": -B, "typo": -W})),
        lambda module: relay.build(imported()[0], "llvm", params={"b": B, "typo": W}),
    ],
)
def test_a_misspelt_name_is_refused_and_changes_nothing(misspell):
    module = graph_executor.GraphModule(built()["default"](CPU))
    module.set_input(x=X)
    with pytest.raises(trivet.InputError, match='there is no input "typo"'):
        misspell(module)
    assert_array_equal(answer(module), X @ W + B)


def test_an_input_is_copied():
    module, x = graph_executor.GraphModule(built()["default"](CPU)), X.copy()
    module.set_input("x", x)
    x[:] = 0
    module.run()
    assert_array_equal(module.get_output(0).numpy(), X @ W + B)
    module.get_input("x").copyfrom(-X)
    module.run()
    assert_array_equal(module.get_output(0).numpy(), -X @ W + B)


@pytest.mark.parametrize("kind", ["graph", "vm"])
def test_an_executor_compiles_once_and_sees_new_weights(kind):
    mod, params = imported()
    before = compiles()
    executor = relay.build_module.create_executor(kind, mod, CPU, "llvm")
    assert_array_equal(executor.evaluate()(X, **params).asnumpy(), X @ W + B)
    params["b"].copyfrom(-B)
    weights = params["w"] = W.copy()
    for _ in range(2):
        weights += 1
        assert_array_equal(executor.evaluate()(X, **params).asnumpy(), X @ weights - B)
    assert_array_equal(executor.evaluate()(X, W, B).asnumpy(), X @ W + B)
    assert compiles() == before + 1
    with pytest.raises(trivet.InputError, match='"w"'):
        executor.evaluate()(X)


def test_the_vm():
    mod, params = relay.frontend.from_onnx(sum_and_difference())
    machine = tvm.runtime.vm.VirtualMachine(relay.vm.compile(mod, "llvm", params=params))
    with pytest.raises(trivet.InputError, match="call init"):
        machine.run(B, B)
    machine.init(CPU)
    assert_array_equal([x.numpy() for x in machine.invoke("main", B, a=2 * B)], [3 * B, -B])
    machine.set_input("main", given := B.copy(), B)
    given *= 5
    assert_array_equal(machine.run()[0].numpy(), 2 * B)
    assert len(machine.mod.time_evaluator("invoke", CPU, repeat=3)("main", B, B).results) == 3


def test_timing_and_debugging(capsys):
    graph, lib, _ = built()
    module = debug_runtime.create(graph, lib, CPU)
    module.set_input(x=X)
    timing = module.module.time_evaluator("run", CPU, number=2, repeat=4, min_repeat_ms=1)()
    assert len(timing.results) == 4
    assert_allclose(timing.mean, np.mean(timing.results))
    assert_array_equal(answer(module), X @ W + B)
    assert "Gemm" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("llvm", "cpu"),
        ("llvm -mcpu=core-avx2 -libs=cblas", "cpu:core-avx2"),
        ("llvm -mcpu=skylake-avx512 -libs=mkl,mlas", "cpu:skylake-avx512"),
        ("llvm -mtriple=aarch64-linux-gnu -mattr=+neon", "cpu:neon"),
        ("cuda -model=t4 -libs=cublas,cudnn", "cuda"),
        ("cuda -model=v100", "cuda"),
        ("cuda -arch=sm_80", "cuda:sm_80"),
    ],
)
def test_targets(text, name):
    assert tvm.target.Target(text).name == name
    mod, params = imported()
    with tvm.target.Target(text):
        assert relay.build(mod, params=params).model.device.startswith(name[:3])


def test_a_context_gives_the_options():
    mod, params = relay.testing.mlp.get_workload(1)
    with tvm.transform.PassContext(opt_level=1, required_pass=["FastMath"]):
        compiled = relay.build(mod, "llvm", params=params).model
    same = trivet.compile("zoo:mlp", opt_level=1, fast_math=True)
    assert compiled.constants.keys() == same.constants.keys()
    assert relay.build(mod, "llvm", params=params).get_params().keys() != same.constants.keys()


@pytest.mark.parametrize(
    ("family", "options", "data", "output"),
    [
        ("mlp", {"num_classes": 3}, (2, 1, 28, 28), (2, 3)),
        ("vgg", {"image_shape": (3, 32, 32), "batch_norm": True}, (2, 3, 32, 32), (2, 1000)),
        ("resnet", {"image_shape": (32, 32, 3), "layout": "NHWC"}, (2, 32, 32, 3), (2, 1000)),
        ("squeezenet", {"version": "1.1"}, (2, 3, 224, 224), (2, 1000)),
        ("inception_v3", {}, (2, 3, 299, 299), (2, 1000)),
        ("dqn", {"image_shape": (1, 4, 84, 84)}, (2, 4, 84, 84), (2, 18)),
        ("dcgan", {}, (2, 100), (2, 3, 64, 64)),
        ("mobilenet", {}, (2, 3, 224, 224), (2, 1000)),
        ("densenet", {"classes": 5}, (2, 3, 224, 224), (2, 5)),
    ],
)
def test_workloads(family, options, data, output):
    module = importlib.import_module(f"trivet.tvm.relay.testing.{family}")
    mod, params = module.get_workload(batch_size=2, **options)
    assert (mod.graph.inputs["data"].shape, mod.graph.outputs["output"].shape) == (data, output)
    assert any(name.endswith("_weight") for name in params)
    assert '"data"' in mod.astext(show_meta_data=False)


@pytest.mark.parametrize(
    ("statement", "advice"),
    [
        ("from trivet.tvm import autotvm", "needs no tuning"),
        ("import trivet.tvm.auto_scheduler", "needs no tuning"),
        ("from trivet.tvm.relay import Function", "trivet.Graph"),
        ("tvm.te.placeholder", "trivet.Graph"),
        ("relay.var", "trivet.Graph"),
        ("relay.frontend.from_keras", "ONNX"),
        ("relay.testing.lstm", "trivet.zoo.names"),
        ("built().get_lib().get_source", "--emit"),
        ("imported()[0]['main'].params", "trivet.Graph"),
        ("tvm.opencl", "docs/guide/from-tvm.md"),
    ],
)
def test_what_is_missing_says_what_to_use(statement, advice):
    with pytest.raises((AttributeError, ImportError), match=advice):
        exec(statement)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda m: m.set_input("colour", X), r'no input "colour".*\'x\''),
        (lambda m: m.set_input(1, X), "no input 1"),
        (lambda m: m.set_input("x", W), r"shape \(2, 4\), not \(4, 3\)"),
        (lambda m: m.get_output(0), "call run first"),
        (lambda m: m.module.time_evaluator("invoke", CPU), 'only "run"'),
        (lambda m: tvm.target.Target("opencl"), '"llvm" and "cuda"'),
        (lambda m: tvm.target.Target("llvm -mcpu=cortex-a53 -mtriple=armv7l").name, "armv7l"),
        (lambda m: built()["default"](tvm.gpu()), "compile it for the target"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(trivet.InputError, match=message):
        mistake(built()["default"](CPU))


def test_from_pytorch():
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Embedding(9, 4), torch.nn.Linear(4, 3)).eval()
    ids = torch.tensor([[1, 8, 0]])
    traced = torch.jit._trace.trace(net, ids)
    for info in [(1, 3), ((1, 3), "int64")]:
        mod, params = relay.frontend.from_pytorch(traced, [("ids", info)])
        module = relay.build(mod, "llvm", params=params)["default"](CPU)
        module.run(ids=ids.numpy())
        assert list(params) == list(net.state_dict())
        assert_allclose(module.get_output(0).numpy(), net(ids).detach(), atol=1e-6)


def test_from_mxnet():
    """With what stands in for a symbol. tests/models has real ones, and blocks."""
    prefix = Path(__file__).parents[2] / "fixtures/mxnet/resnet"
    symbol = SimpleNamespace(tojson=Path(f"{prefix}-symbol.json").read_text)
    sample = np.load(f"{prefix}.npz")
    shape = {"data": sample["input data"].shape}
    weights = trivet.import_model(f"{prefix}-symbol.json", shapes=shape).params
    aux = {name: tvm.nd.array(x) for name, x in weights.items() if "running" in name}
    arg = {name: x for name, x in weights.items() if name not in aux} | {"unused": W}
    mod, params = relay.frontend.from_mxnet(symbol, shape, arg_params=arg, aux_params=aux)
    module = relay.build(mod, "llvm", params=params)["default"](CPU)
    module.run(data=sample["input data"])
    assert_allclose(module.get_output(0).numpy(), sample["output 0"], atol=1e-4)
    with pytest.raises(trivet.InputError, match='"data"'):
        relay.frontend.from_mxnet(symbol, arg_params=arg, aux_params=aux)


def test_a_value_outside_the_declared_type_is_refused():
    mod, params = relay.frontend.from_onnx(
        model("g (float16[2] x) => (float16[2] y) { y = Neg(x) }")
    )
    module = relay.build(mod, "llvm", params=params)["default"](CPU)
    with pytest.raises(trivet.InputError, match="does not fit in float16"):
        module.set_input("x", np.float32([1, 1e5]))
