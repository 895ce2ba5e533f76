"""The forms in which decoders are published, against ONNX Runtime."""

import itertools
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import transformers
from decoders import logits_of, some_ids, tiny
from onnx_cases import assert_same, emit, make_model, noise
from stateful_models import by_hand

import trivet

CACHES = {"past_key": "present_key", "past_value": "present_value"}
HEADS, GROUPS, WIDTH = 4, 2, 16
ANGLES = np.arange(400, dtype=np.float32)[:, None] * np.float32(0.7 ** np.arange(WIDTH // 2))
TABLES = {"cos": np.cos(ANGLES), "sin": np.sin(ANGLES)}


def fused(nodes, inputs, weights=None, outputs=("y",)):
    model = make_model(nodes, inputs, weights, outputs)
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return model


def assert_agrees(nodes, feed, weights=None, outputs=("y",)):
    model = fused(nodes, feed, weights, outputs)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)
    for ours, theirs in zip(trivet.compile(model).run(feed).values(), expected, strict=True):
        assert_same(ours, theirs, atol=2e-5)


def assert_stream_agrees(model, heads, feeds):
    empty = dict.fromkeys(CACHES, np.zeros((2, heads, 0, WIDTH), np.float32))
    stream = trivet.compile(model, state={"past_*": "present_*"}).stream()
    for feed, expected in zip(feeds, by_hand(model, CACHES, empty, feeds), strict=True):
        assert_same(stream.run(feed)["y"], expected["y"], atol=2e-5)


def floats(*shape):
    return np.float32, shape


def group_query_attention(attributes, packed=False):
    widths = {"q": HEADS + 2 * GROUPS} if packed else {"q": HEADS, "k": GROUPS, "v": GROUPS}
    inputs = {name: floats("batch", "seq", heads * WIDTH) for name, heads in widths.items()}
    inputs |= dict.fromkeys(CACHES, floats("batch", GROUPS, "past", WIDTH))
    inputs |= {"last": (np.int32, ["batch"]), "total": (np.int32, [])}
    node = f"""y, present_key, present_value = com.microsoft.GroupQueryAttention
        <num_heads = {HEADS}, kv_num_heads = {GROUPS} {attributes}>
        ({'q, "", ""' if packed else "q, k, v"}, past_key, past_value, last, total
         {", cos, sin" if "do_rotary" in attributes else ""})"""
    return fused(node, inputs, TABLES, ["y", *CACHES.values()]), widths


@pytest.mark.parametrize(
    ("attributes", "packed"),
    [
        ("", False),
        (", do_rotary = 1, scale = 0.4", True),
        (", do_rotary = 1, rotary_interleaved = 1", False),
        (", local_window_size = 5, softcap = 2.0", False),
    ],
)
def test_group_query_attention(attributes, packed):
    model, widths = group_query_attention(attributes, packed)
    lengths, feeds = [254, 1, 1, 1, 1], []
    for length, total in zip(lengths, itertools.accumulate(lengths), strict=True):
        feed = {
            name: noise(2, total + i, heads * WIDTH)[:, -length:]
            for i, (name, heads) in enumerate(widths.items())
        }
        feeds.append(feed | {"last": np.int32([total - 1] * 2), "total": np.array(total, np.int32)})
    assert_stream_agrees(model, GROUPS, feeds)


def test_group_query_attention_takes_a_length_for_each_sequence():
    model, widths = group_query_attention(", do_rotary = 1")
    feed = {name: noise(2, 1 + i, n * WIDTH)[:, :1] for i, (name, n) in enumerate(widths.items())}
    feed |= {name: noise(2, GROUPS, 9 + i, WIDTH)[:, :, :9] for i, name in enumerate(CACHES)}
    feed |= {"last": np.int32([3, 9]), "total": np.array(10, np.int32)}
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(["y"], feed)[0]
    compiled = trivet.compile(model)
    assert_same(compiled.run(feed)["y"], expected, atol=2e-5)
    with pytest.raises(trivet.InputError, match="seqlens_k"):
        compiled.run(feed | {"last": np.int32([3, 10])})


@pytest.mark.parametrize("is_causal", [0, 1])
def test_multi_head_attention_with_a_past(is_causal):
    inputs = dict.fromkeys("qkv", floats(2, "seq", HEADS * WIDTH))
    inputs |= dict.fromkeys(CACHES, floats(2, HEADS, "past", WIDTH))
    node = f"""y, present_key, present_value = com.microsoft.MultiHeadAttention
        <num_heads = {HEADS}, unidirectional = {is_causal}>
        (q, k, v, bias, "", "", past_key, past_value)"""
    model = fused(node, inputs, {"bias": noise(3 * HEADS * WIDTH)}, ["y", *CACHES.values()])
    feeds = [dict(zip("qkv", noise(3, 2, n, HEADS * WIDTH), strict=True)) for n in (7, 1, 3)]
    assert_stream_agrees(model, HEADS, feeds)


@pytest.mark.parametrize(
    "mask",
    [np.int32([5, 2]), np.int32(noise(2, 5) > -0.5), np.int32(noise(2, 3, 5) > -0.5)],
    ids=["lengths", "by key", "by query and key"],
)
def test_multi_head_attention_with_masks(mask):
    feed = {"q": noise(2, 3, 32), "k": noise(2, 5, 32), "v": noise(2, 5, 16), "mask": mask}
    node = 'y = com.microsoft.MultiHeadAttention <num_heads = 2> (q, k, v, "", mask, added)'
    assert_agrees(node, feed | {"added": noise(1, 2, 3, 5)})


@pytest.mark.parametrize(
    ("shape", "positions", "attributes"),
    [
        ((2, 3, 32), [[4, 9, 2], [0, 1, 2]], "interleaved = 0"),
        ((2, 2, 3, 16), [7], "interleaved = 1"),
        ((2, 3, 48), [[4, 9, 2], [0, 1, 2]], "num_heads = 2, rotary_embedding_dim = 16"),
    ],
)
def test_rotary_embedding(shape, positions, attributes):
    node = f"y = com.microsoft.RotaryEmbedding <{attributes}> (x, positions, cos, sin)"
    assert_agrees(node, {"x": noise(*shape), "positions": np.int64(positions)}, TABLES)


def test_the_simplified_layer_norms():
    nodes = """first = SimplifiedLayerNormalization <epsilon = 0.1, axis = -1> (x, gain)
        y, "", "", sum = com.microsoft.SkipSimplifiedLayerNormalization <epsilon = 0.2>
            (first, x, gain)"""
    assert_agrees(nodes, {"x": noise(2, 3, 24)}, {"gain": noise(24)}, ["y", "sum"])


class WithPast(torch.nn.Module):
    """The inputs and outputs that optimum exports a decoder with."""

    def __init__(self, decoder):
        super().__init__()
        self.decoder = decoder

    def forward(self, ids, mask, positions, *past):
        cache = transformers.DynamicCache(list(zip(past[::2], past[1::2], strict=True)))
        logits = self.decoder(ids, mask, positions, cache).logits
        return logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))


@pytest.mark.parametrize("form", ["eager", "sdpa"])
def test_an_export_with_past_key_values_is_appended_to(form, tmp_path):
    decoder = tiny()
    decoder.set_attn_implementation(form)
    ends = [f"{layer}.{kind}" for layer in range(2) for kind in ("key", "value")]
    axes = dict.fromkeys(("input_ids", "attention_mask", "position_ids"), {0: "batch", 1: "seq"})  # noqa: RUF024
    axes["attention_mask"] = {0: "batch", 1: "past + seq"}
    axes |= {f"past_key_values.{end}": {0: "batch", 2: "past"} for end in ends}
    ones = [torch.ones(2, length, dtype=torch.int64) for length in (3, 8, 3)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            WithPast(decoder).eval(),
            (*ones, *torch.zeros(4, 2, GROUPS, 5, WIDTH)),
            path := tmp_path / "decoder.onnx",
            input_names=list(axes),
            output_names=["logits", *(f"present.{end}" for end in ends)],
            dynamic_axes=axes,
            dynamo=False,
        )
    model = trivet.compile(path, state={"past_key_values.*": "present.*"})
    stream, ids = model.stream(), some_ids(270)
    expected = logits_of(decoder, ids)
    for first, end in itertools.pairwise([0, 250, *range(255, 260), 270]):
        found = stream([ids[first:end]], np.ones((1, end), np.int64), [range(first, end)])
        assert_same(found[0], expected[first:end], atol=1e-4)
    assert "launch attention_" in emit(onnx.load(path), "program", tmp_path)
