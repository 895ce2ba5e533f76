"""Models that real MXNet exported, against its outputs."""

import json
import re
import subprocess
from collections import Counter

import numpy as np
import pytest
from mxnet_files import FIXTURES, Export

import trivet
from trivet import _core

NAMES = sorted(path.stem for path in FIXTURES.glob("*.npz") if path.stem != "half")
TEXT_MODELS = ["classifier", *(name for name in NAMES if re.search("_NT|_TN", name))]

# MXNet writes only the first of these, but old files have the others.
ALIASES = """
    BlockGrad stop_gradient, Cast cast, Concat concat, Flatten flatten, Pad pad, Reshape reshape,
    SliceChannel split, SoftmaxOutput Softmax, SwapAxis swapaxes, _copy identity,
    _div_scalar _DivScalar, _hypot _Hypot, _hypot_scalar _HypotScalar, _linalg_gemm2 linalg_gemm2,
    _maximum _Maximum, _maximum_scalar _MaximumScalar, _minimum _Minimum,
    _minimum_scalar _MinimumScalar, _minus_scalar _MinusScalar, _mod _Mod, _mod_scalar _ModScalar,
    _mul_scalar _MulScalar, _plus_scalar _PlusScalar, _power _Power, _power_scalar _PowerScalar,
    _rdiv_scalar _RDivScalar, _rminus_scalar _RMinusScalar, _rmod_scalar _RModScalar,
    _rpower_scalar _RPowerScalar, add_n ElementWiseSum, broadcast_add broadcast_plus,
    broadcast_axis broadcast_axes, broadcast_sub broadcast_minus, elemwise_add _add _plus _Plus,
    elemwise_div _div _Div, elemwise_mul _mul _Mul, elemwise_sub _sub _minus _Minus, max max_axis,
    min min_axis, pick choose_element_0index, reverse flip, slice crop, sum sum_axis"""
ALIASES = {names.split()[0]: names.split()[1:] for names in ALIASES.split(",")}


def operators(name):
    nodes = json.loads(Export(name).symbol.read_text())["nodes"]
    return Counter(node["op"] for node in nodes if node["op"] != "null")


def free_sizes(export):
    """The batch is 3 in all the text models, and no length is."""
    return {
        name: tuple("batch" if size == 3 else f"length{size}" for size in x.shape)
        for name, x in export.inputs.items()
    }


def command(name, export, *arguments):
    shapes = [f"--shape={k}={','.join(map(str, x.shape))}" for k, x in export.inputs.items()]
    dtypes = [f"--dtype={k}={x.dtype}" for k, x in export.inputs.items()]
    line = ["trivet", name, export.symbol, *shapes, *dtypes, *arguments]
    return subprocess.run(line, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("name", NAMES)
def test_agrees_with_mxnet(name):
    export = Export(name)
    export.check(export.compile())


def test_the_exports_have_every_operator():
    exported = {op for name in NAMES for op in operators(name)}
    aliases = {alias for names in ALIASES.values() for alias in names}
    assert exported >= ALIASES.keys()
    assert exported | aliases == set(_core.mxnet_operators())


@pytest.mark.parametrize("name", [name for name in NAMES if name not in TEXT_MODELS])
def test_an_alias_gives_the_same_graph(name):
    export = Export(name)
    options = export.options(params=export.params if export.params.exists() else None)

    def listing(symbol):
        graph = trivet.import_model(symbol.encode(), **options)
        return re.sub(" from .*", "", str(graph))

    symbol = export.symbol.read_text()
    expected = listing(symbol)
    for turn in range(max(map(len, ALIASES.values()))):
        old = symbol
        for op, names in ALIASES.items():
            old = old.replace(f'"op": "{op}"', f'"op": "{names[turn % len(names)]}"')
        assert listing(old) == expected


@pytest.mark.parametrize("name", TEXT_MODELS)
def test_batch_and_length_can_stay_symbolic(name):
    export = Export(name)
    model = export.compile(shapes=free_sizes(export))
    export.check(model)
    time_major = "_TN" in name
    first = {k: x[:, :1] if time_major and x.ndim == 2 else x[:1] for k, x in export.inputs.items()}
    for result, expected in zip(model.run(first).values(), export.outputs, strict=True):
        wanted = expected[:, :1] if time_major and expected.ndim == 3 else expected[:1]
        np.testing.assert_allclose(result, wanted, 1e-5, 1e-5)


def test_an_image_can_have_any_size():
    export = Export("resnet")
    export.check(export.compile(shapes={"data": ("batch", 3, "height", "width")}))


def test_inputs_are_in_the_order_of_the_call():
    export = Export("bart_NT_features")
    assert [port.name for port in export.compile().inputs] == ["data0", "data1", "data2", "data3"]


def test_float16_keeps_its_type():
    export = Export("half")
    result = export.compile()(**export.inputs)
    assert result.dtype == np.float16
    np.testing.assert_allclose(result, export.outputs[0], atol=4e-3)  # Two steps of float16 at 2.


def test_a_backbone_in_float16_normalises_in_float32():
    export = Export("bert_NT")
    halves = {name: x.astype("float16") for name, x in _core.read_params(export.params).items()}
    symbol = export.symbol.read_text().replace('"float32"', '"float16"').encode()
    results = trivet.compile(symbol, **export.options(params=halves)).run(export.inputs)
    for result, expected in zip(results.values(), export.outputs, strict=True):
        assert result.dtype == np.float16
        np.testing.assert_allclose(result, expected, atol=1e-2)


@pytest.mark.parametrize(("name", "attentions"), [("classifier", 2), ("bart_NT_features", 3)])
def test_each_attention_layer_norm_and_dense_layer_is_one_kernel(name, attentions):
    export = Export(name)
    kernels = export.compile().profile(export.inputs).kernels
    launches = Counter()
    for kernel in kernels:
        launches[kernel.kernel.split("_")[0]] += kernel.calls
    assert launches["attention"] == attentions
    assert launches["reduce"] == operators(name)["LayerNorm"]
    assert launches["gemm"] == operators(name)["FullyConnected"]


def test_batch_norms_fold_into_the_weights():
    graph = command("compile", Export("resnet"), "--emit", "fused")
    assert "conv(" in graph
    assert not re.search(r"\b(mul|sqrt)\(", graph)


def test_the_command_runs_and_inspects_an_export(tmp_path):
    export = Export("classifier")
    np.savez(tmp_path / "in.npz", **export.inputs)
    command(
        "run",
        export,
        "-i",
        tmp_path / "in.npz",
        "-o",
        tmp_path / "out.npz",
        "--params",
        export.params,
    )
    with np.load(tmp_path / "out.npz") as results:
        result = results["bertclassifier0_dense0_fwd_output"]
    np.testing.assert_allclose(result, export.outputs[0], 1e-5, 1e-5)
    assert re.search(r"LayerNorm\D+5\b|\b5\D+LayerNorm", command("inspect", export))


def test_made_up_inputs_are_accepted():
    for name in ["classifier", "bart_NT_features"]:
        assert Export(name).compile().benchmark(repeat=1, min_repeat_ms=0).mean > 0
