"""ONNX's own node tests: every one whose operators and element types are supported."""

import re
import warnings

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx_cases import assert_same

import trivet

OPERATORS = set(
    re.findall(
        r"\w+",
        """
        Abs Add And Attention AveragePool BatchNormalization BitwiseAnd BitwiseNot BitwiseOr
        BitwiseXor Cast CastLike Ceil Clip Concat Constant ConstantOfShape Conv Div Dropout Equal
        Erf Exp Expand Flatten Floor Gather GatherElements GatherND Gelu Gemm GlobalAveragePool
        GlobalMaxPool Greater GreaterOrEqual HardSigmoid HardSwish Identity IsInf IsNaN
        LayerNormalization LeakyRelu Less LessOrEqual Log LogSoftmax MatMul Max MaxPool Mean Min Mod
        Mul Neg Not Or PRelu Pad Pow Range Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp
        ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Round Shape
        Sigmoid Sign Size Slice Softmax Softplus Split Sqrt Squeeze Sub Sum Swish Tanh Transpose
        Unsqueeze Where Xor
        """,
    )
)
ELEMENT_TYPES = {helper.np_dtype_to_tensor_dtype(np.dtype(code)) for code in "?bhilBHILfd"}

# The forms that are refused: a pattern for the cases' names, and one for the message.
REFUSED = {
    r"test_(edge|reflect|wrap)_pad": r'mode "\w+" is not supported',
    r"test_negative_pad_(axes|reflect|wrap)": r'mode "\w+" is not supported',
    r"test_maxpool_with_argmax": r"output 1 .* is not supported",
    r"test_batchnorm_.*training_mode": r"training_mode=1 is not supported",
    r"test_training_dropout(_default)?(_mask)?$": r"training_mode is not supported",
    r"test_attention_(?!.*(expanded|default)).*(causal|softcap|window|gqa|past|qk_|pad)": (
        r"\(Attention\): .* not supported"
    ),
}

# Cases whose stored outputs do not follow from the specification, so that ONNX Runtime judges them.
# The first counts ceil_mode's overhang as padding. The others spell out a plain log of a sum, yet
# expect the digits that only log1p keeps.
MISTAKEN = (
    r"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
    r"|test_logsoftmax_small_log_probability_.*_expanded"
)

# The positions of the inputs that must be known when compiling.
DECIDE_SHAPES = {
    "ConstantOfShape": [0],
    "Dropout": [1, 2],
    "Pad": [1, 3],
    "Range": [0, 1, 2],
    "Slice": [1, 2, 3, 4],
    **{op: [1] for op in ("Expand", "Reshape", "Split", "Squeeze", "Unsqueeze")},
    **{op: [1] for op in OPERATORS if op.startswith("Reduce")},
}


def in_scope(model):
    graph = model.graph
    types = {value.type.tensor_type.elem_type for value in [*graph.input, *graph.output]}
    opset = max((entry.version for entry in model.opset_import if not entry.domain), default=0)
    return (
        opset >= 7
        and types <= ELEMENT_TYPES
        and all(not node.domain and node.op_type in OPERATORS for node in graph.node)
    )


with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # Making the cases overflows on purpose.
    CASES = {case.name: case for case in load_model_tests(kind="node") if in_scope(case.model)}


def refusal(name):
    return next((message for names, message in REFUSED.items() if re.match(names, name)), None)


def shape_deciding_values(graph):
    needed = set()
    for node in reversed(graph.node):
        if needed & set(node.output) and node.op_type not in ("Shape", "Size"):
            needed.update(node.input[:1] if node.op_type == "CastLike" else node.input)
        positions = DECIDE_SHAPES.get(node.op_type, [])
        needed.update(name for i, name in enumerate(node.input) if i in positions)
    return needed


def to_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def run(model, values):
    inputs = {i.name: to_array(value) for i, value in zip(model.graph.input, values, strict=True)}
    params = {name: inputs.pop(name) for name in shape_deciding_values(model.graph) & set(inputs)}
    return trivet.compile(model, params=params).run(inputs).values()


@pytest.mark.parametrize("name", [name for name in CASES if not refusal(name)])
def test_gives_the_expected_outputs(name):
    case = CASES[name]
    for inputs, outputs in case.data_sets:
        if re.match(MISTAKEN, name):
            peer = onnxruntime.InferenceSession(case.model.SerializeToString())
            outputs = peer.run(None, {"x": inputs[0]})
        for actual, expected in zip(run(case.model, inputs), outputs, strict=True):
            assert_same(actual, to_array(expected), case.rtol, case.atol)


@pytest.mark.parametrize("name", [name for name in CASES if refusal(name)])
def test_refuses_by_name(name):
    case = CASES[name]
    with pytest.raises(trivet.ModelError, match=refusal(name)):
        run(case.model, case.data_sets[0][0])


def test_no_case_drops_out_unnoticed():
    accepted = [case for name, case in CASES.items() if not refusal(name)]
    assert len(accepted) >= 994
    assert {node.op_type for case in accepted for node in case.model.graph.node} == OPERATORS
