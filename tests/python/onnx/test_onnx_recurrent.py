"""Recurrent layers against ONNX Runtime and PyTorch, and the streaming ones against ONNX's own."""

import io
import re

import numpy as np
import onnxruntime
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from onnx_cases import assert_same, emit, make_model, noise

import trivet

F32 = np.float32
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
WIDTH, HIDDEN = 5, 9


def layer_model(op, attributes, lengths=True, layout=0, opset=14):
    """Has every optional input and output, with a symbolic length and batch."""
    directions = 2 if "bidirectional" in attributes else 1
    rows = GATES[op] * HIDDEN
    weights = {
        "w": noise(directions, rows, WIDTH) / 2,
        "r": noise(directions, rows, HIDDEN) / 4,
        "bias": noise(directions, 2 * rows) / 2,
    }
    states = ["h", "c"] if op == "LSTM" else ["h"]
    state_shape = ["b", directions, HIDDEN] if layout else [directions, "b", HIDDEN]
    inputs = {"x": (F32, ["b", "n", WIDTH] if layout else ["n", "b", WIDTH])}
    inputs |= dict.fromkeys(states, (F32, state_shape))
    names = ["x", "w", "r", "bias", "lengths" if lengths else '""', *states]
    if lengths:
        inputs["lengths"] = (np.int32, ["b"])
    if op == "LSTM":
        weights["p"] = noise(directions, 3 * HIDDEN)
        names.append("p")
    if layout:
        attributes += ", layout=1"
    outputs = ["y", *(f"last_{state}" for state in states)]
    node = f"{', '.join(outputs)} = {op}<hidden_size={HIDDEN}, {attributes}>({', '.join(names)})"
    return make_model(node, inputs, weights, outputs, opset)


def layer_feed(model, length, lengths):
    directions, batch = model.graph.initializer[0].dims[0], len(lengths)
    h = noise(directions, batch, HIDDEN)
    feed = {"x": noise(length, batch, WIDTH), "h": h, "c": np.cos(h), "lengths": np.int32(lengths)}
    return {given.name: feed[given.name] for given in model.graph.input}


def run_onnx_runtime(model, feed):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)


@pytest.mark.parametrize(
    ("op", "attributes", "lengths", "opset"),
    [
        ("RNN", 'direction="reverse", clip=0.7', True, 7),
        (
            "RNN",
            'direction="bidirectional", activations=["Relu", "Affine"], '
            "activation_alpha=[0.3, 0.3], activation_beta=[0.1, 0.1]",
            False,
            22,
        ),
        ("GRU", 'direction="bidirectional", clip=0.9', True, 14),
        (
            "GRU",
            'direction="bidirectional", linear_before_reset=1, '
            'activations=["HardSigmoid", "Softsign", "Sigmoid", "ScaledTanh"], '
            "activation_alpha=[0.3, 0.8], activation_beta=[0.4, 1.5]",
            False,
            7,
        ),
        ("LSTM", 'direction="bidirectional", clip=0.8', True, 22),
        (
            "LSTM",
            'direction="bidirectional", input_forget=1, activation_alpha=[0.2, 0.7, 0.1], '
            'activations=["Sigmoid", "LeakyRelu", "Elu", "Sigmoid", "Softplus", "ThresholdedRelu"]',
            False,
            14,
        ),
    ],
)
def test_layers_agree_with_onnx_runtime(op, attributes, lengths, opset):
    model = layer_model(op, attributes, lengths, opset=opset)
    compiled = trivet.compile(model)
    for length, each in [(1, [1]), (6, [6, 2, 0, 5, 1, 6, 3]), (4, [2, 3])]:
        feed = layer_feed(model, length, each)
        outputs = compiled.run(feed).values()
        for ours, theirs in zip(outputs, run_onnx_runtime(model, feed), strict=True):
            assert_same(ours, theirs, rtol=1e-4, atol=1e-5)


def test_batch_first_and_empty_sequences():
    model = layer_model("LSTM", 'direction="bidirectional"')
    compiled = trivet.compile(layer_model("LSTM", 'direction="bidirectional"', layout=1))

    def run(feed):
        swapped = {name: x.swapaxes(0, 1) if x.ndim == 3 else x for name, x in feed.items()}
        y, h, c = compiled.run(swapped).values()
        return y.transpose(1, 2, 0, 3), h.swapaxes(0, 1), c.swapaxes(0, 1)

    feed = layer_feed(model, 4, [4, 1, 3])
    for ours, theirs in zip(run(feed), run_onnx_runtime(model, feed), strict=True):
        assert_same(ours, theirs, atol=1e-5)
    for length, batch in [(0, 3), (2, 0)]:
        y, h, _ = run(layer_feed(model, length, [0] * batch))
        assert y.shape == (length, 2, batch, HIDDEN)
        assert_same(h, np.zeros((2, batch, HIDDEN), F32))


def test_a_length_that_is_fixed_at_zero():
    model = layer_model("GRU", 'direction="reverse"', lengths=False)
    outputs = trivet.compile(model, dims={"n": 0}).run(layer_feed(model, 0, [0, 0]))
    assert outputs["y"].shape == (0, 1, 2, HIDDEN)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("op", GATES)
def test_layers_agree_with_pytorch(op):
    torch.manual_seed(0)
    module = getattr(torch.nn, op)(WIDTH, 20, num_layers=2, bidirectional=True).eval()
    file = io.BytesIO()
    axes = {"x": {0: "length", 1: "batch"}}
    example = (torch.zeros(3, 1, WIDTH),)
    torch.onnx.export(module, example, file, input_names=["x"], dynamic_axes=axes, dynamo=False)
    x = noise(11, 7, WIDTH)
    with torch.no_grad():
        y, state = module(torch.from_numpy(x))
    outputs = trivet.compile(file.getvalue()).run({"x": x}).values()
    for ours, theirs in zip(outputs, [y, *state] if op == "LSTM" else [y, state], strict=True):
        assert_same(ours, theirs.numpy(), atol=1e-5)


@pytest.mark.parametrize(("op", "per_step"), [("RNN", 1), ("GRU", 2), ("LSTM", 1)])
def test_products_are_contractions_with_packed_weights(op, per_step, tmp_path):
    model = layer_model(op, 'direction="forward"', lengths=False)
    products = re.findall(r"matmul\(.*", emit(model, "graph", tmp_path))
    assert len(products) == 1 + per_step
    assert all("columns=" in product for product in products)
    assert "f32[n,b," in products[0]  # The input's share, for all steps at once.
    assert emit(model, "loops", tmp_path).count("kernel gemm") == len(products)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ('direction="up"', 'direction is "up"'),
        ('direction="forward", activations=["Tanh"]', "it takes 2 activations, not 1"),
        ('activations=["Tanh", "Sine"]', 'there is no activation "Sine"'),
        ("clip=-1.0", "clip is -1"),
    ],
)
def test_mistakes(attributes, message):
    with pytest.raises(trivet.ModelError, match=message):
        trivet.compile(layer_model("GRU", attributes))


def check_in_pieces(model, whole, state, axis):
    """Fed in pieces, some of them empty, it gives what the reference gives for the whole."""
    y, last = ReferenceEvaluator(model).run(None, whole | {"past": state})
    compiled = trivet.compile(model)
    for start, end in [(0, 0), (0, 1), (1, 9), (9, 9), (9, 11)]:
        feed = {name: x.take(range(start, end), axis) for name, x in whole.items()}
        piece, state = compiled.run(feed | {"past": state}).values()
        assert_same(piece, y.take(range(start, end), axis), rtol=1e-4, atol=1e-5)
    assert_same(state, last, rtol=1e-4, atol=1e-5)


def test_causal_convolution_in_pieces():
    node = 'y, present = CausalConvWithState<dilation=2, activation="silu">(x, w, bias, past)'
    inputs = {"x": (F32, ["b", 19, "n"]), "past": (F32, ["b", 19, 4])}
    model = make_model(
        node, inputs, {"w": noise(19, 1, 3), "bias": noise(19)}, ("y", "present"), 29
    )
    check_in_pieces(model, {"x": noise(2, 19, 11)}, noise(2, 19, 4), axis=2)


@pytest.mark.parametrize(("query_heads", "value_heads"), [(6, 0), (2, 4)])
def test_linear_attention_in_pieces(query_heads, value_heads):
    node = f"""y, present = LinearAttention<q_num_heads={query_heads}, kv_num_heads=2,
               v_num_heads={value_heads}>(q, k, v, past, decay, beta)"""
    heads = value_heads or 2
    widths = {"q": query_heads * 3, "k": 6, "v": heads * 5, "decay": heads * 3, "beta": 1}
    inputs = {name: (F32, ["b", "n", width]) for name, width in widths.items()}
    inputs["past"] = (F32, ["b", heads, 3, 5])
    whole = {name: noise(2, 11, width) / 2 for name, width in widths.items()}
    whole["decay"] = -abs(whole["decay"])
    model = make_model(node, inputs, outputs=("y", "present"), opset=29)
    check_in_pieces(model, whole, noise(2, heads, 3, 5), axis=1)
