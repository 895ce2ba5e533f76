"""ONNX's own tests of nodes and of small models, judged by its stored outputs and tolerances."""

import os
import unittest
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import DATA_DIR, load_model_tests
from onnx.backend.test.runner import Runner

import trivet

TARGET = os.environ.get("TRIVET_TEST_TARGET", "cpu")

# The cases that fail, and why. One that starts to pass must be taken out, so this can only shrink.
KNOWN_FAILURES = {
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "The stored output counts ceil_mode's overhang as padding. ONNX Runtime does not either."
    ),
    **dict.fromkeys(
        [
            f"test_logsoftmax_small_log_probability_float{bits}_axis_{axis}_expanded{version}"
            for bits in (16, 32, 64)
            for axis in (0, 1, -1)
            for version in ("", "_ver18")
        ],
        "It spells out a plain log of a sum, yet expects the digits that only log1p keeps.",
    ),
    **dict.fromkeys(
        ["test_dft_inverse", "test_dft_inverse_opset19"],
        "Where the exact result is 0, the stored output has a rounding error of twice atol.",
    ),
    "test_attention_4d_causal_fp16_expanded": (
        "Two of 192 elements are one step of float16 off, which is just over rtol."
    ),
    **dict.fromkeys(
        [
            *(
                f"test_bernoulli{form}{expanded}"
                for form in ("", "_double", "_seed")
                for expanded in ("", "_expanded")
            ),
            *(
                f"test_training_dropout{form}"
                for form in ("", "_mask", "_default", "_default_mask")
            ),
        ],
        "It expects NumPy's stream of random numbers, which the specification does not ask for.",
    ),
    **dict.fromkeys(
        [
            f"test_image_decoder_decode_{form}"
            for form in (
                *("jpeg_rgb", "jpeg_bgr", "jpeg_grayscale", "jpeg2k_rgb"),
                *("bmp_rgb", "png_rgb", "pnm_rgb", "tiff_rgb", "webp_rgb"),
            )
        ],
        "ImageDecoder is not supported: it needs a codec for each format.",
    ),
}

# The element types that are in scope, by ONNX's numbers.
ELEMENT_TYPES = {
    TensorProto.DataType.Value(name)
    for name in (
        *("BOOL", "FLOAT16", "BFLOAT16", "FLOAT", "DOUBLE"),
        *(f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)),
    )
}


class Case(NamedTuple):
    model: onnx.ModelProto
    data_sets: list[Any]  # Pairs of a list of inputs and a list of outputs.
    rtol: float
    atol: float


def node_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Making the cases overflows on purpose.
        cases = load_model_tests(kind="node")
    return {case.name: Case(case.model, case.data_sets, case.rtol, case.atol) for case in cases}


def stored_cases(data, kind):
    def tensors(folder, role):
        count = len(list(folder.glob(f"{role}_*.pb")))
        return [onnx.load_tensor(folder / f"{role}_{i}.pb") for i in range(count)]

    cases = {}
    for case in sorted(load_model_tests(data, kind), key=lambda case: case.name):
        folder = Path(case.model_dir)
        runs = [(tensors(f, "input"), tensors(f, "output")) for f in folder.glob("test_data_set_*")]
        cases[case.name] = Case(onnx.load(folder / "model.onnx"), runs, case.rtol, case.atol)
    return cases


def converted_cases():
    """They are at opset 6, mostly. `make test` installs the last onnx that has them."""
    if "OLD_ONNX" not in os.environ:
        return {}
    data = Path(os.environ["OLD_ONNX"]) / "onnx" / "backend" / "test" / "data"
    return stored_cases(data, "pytorch-converted") | stored_cases(data, "pytorch-operator")


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def out_of_scope(model):
    """The names of the domains and types that put a model out of scope."""
    names = {node.domain for node in all_nodes(model.graph)} - {""}
    for value in [*model.graph.input, *model.graph.output]:
        if not value.type.HasField("tensor_type"):
            names.add(value.type.WhichOneof("value").removesuffix("_type"))
        elif value.type.tensor_type.elem_type not in ELEMENT_TYPES:
            names.add(TensorProto.DataType.Name(value.type.tensor_type.elem_type).lower())
    return names


NODE_CASES = node_cases()
CONVERTED_CASES = converted_cases()
CASES = NODE_CASES | stored_cases(DATA_DIR, "simple") | CONVERTED_CASES
OUT_OF_SCOPE = {name: why for name, case in CASES.items() if (why := out_of_scope(case.model))}
IN_SCOPE = [name for name in CASES if name not in OUT_OF_SCOPE]


def arrays(values):
    return [
        numpy_helper.to_array(v) if isinstance(v, TensorProto) else np.asarray(v) for v in values
    ]


def with_verdict(name):
    if name not in KNOWN_FAILURES:
        return name
    # A refusal or a wrong answer may be known. An InternalError may not.
    raises = (AssertionError, trivet.ModelError, trivet.InputError)
    mark = pytest.mark.xfail(reason=KNOWN_FAILURES[name], raises=raises, strict=True)
    return pytest.param(name, marks=mark)


@pytest.mark.parametrize("name", [with_verdict(name) for name in IN_SCOPE])
def test_gives_the_stored_outputs(name):
    case = CASES[name]
    # Fresh numbers would now and then match the ten that a Bernoulli case has stored.
    prepared = trivet.onnx_backend.prepare(case.model, target=TARGET, seed=0)
    assert case.data_sets
    for inputs, outputs in case.data_sets:
        actual = prepared.run(arrays(inputs))
        Runner.assert_similar_outputs(arrays(outputs), actual, case.rtol, case.atol)


@pytest.mark.parametrize("name", OUT_OF_SCOPE)
def test_refuses_the_rest_by_name(name):
    model = CASES[name].model
    operators = {f'"{node.op_type}"' for node in all_nodes(model.graph)}
    with pytest.raises(trivet.ModelError, match="|".join(OUT_OF_SCOPE[name] | operators)):
        trivet.onnx_backend.prepare(model)


@pytest.mark.parametrize(
    ("kind", "name"), [("Node", "test_unsqueeze_axis_0"), ("Simple", "test_single_relu_model")]
)
def test_onnxs_own_runner_drives_the_backend(kind, name):
    case = Runner(trivet.onnx_backend).test_cases[f"OnnxBackend{kind}ModelTest"](f"{name}_cpu")
    result = unittest.TestSuite([case]).run(unittest.TestResult())
    assert (result.testsRun, result.errors, result.failures, result.skipped) == (1, [], [], [])


def test_at_least_97_percent_of_the_node_tests_pass():
    counted = NODE_CASES.keys() - OUT_OF_SCOPE.keys()
    assert len(counted) >= 1987
    assert len(counted - KNOWN_FAILURES.keys()) >= 0.97 * len(counted)


def test_the_converted_models_are_there_and_every_known_failure_is_a_case():
    assert len(CONVERTED_CASES) == 117, "OLD_ONNX is not set: run this with `make test`"
    assert KNOWN_FAILURES.keys() <= set(IN_SCOPE)
