"""Attention and its kin, with symbolic and zero sizes."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_cases import assert_same, i64, make_model, noise

import trivet

F32 = np.float32


def check(model, feeds):
    """Compiles once, and compares with ONNX's reference on each feed."""
    compiled, reference = trivet.compile(model), ReferenceEvaluator(model)
    for feed in feeds:
        for ours, theirs in zip(
            compiled.run(feed).values(), reference.run(None, feed), strict=True
        ):
            assert_same(ours, theirs, atol=1e-5)


def qkv(batch, queries, keys):
    """Six heads of queries over two of keys."""
    return {
        "q": noise(batch, 6, queries, 8),
        "k": noise(batch, 2, keys, 8),
        "v": noise(batch, 2, keys, 5),
    }


QKV = {"q": (F32, ["b", 6, "m", 8]), "k": (F32, ["b", 2, "n", 8]), "v": (F32, ["b", 2, "n", 5])}


def test_decoding_from_an_empty_cache_is_causal_attention():
    inputs = {
        "q": (F32, ["b", "m", 48]),
        "k": (F32, ["b", "m", 16]),
        "v": (F32, ["b", "m", 16]),
        "pk": (F32, ["b", 2, "past", 8]),
        "pv": (F32, ["b", 2, "past", 8]),
    }
    node = 'y, nk, nv = Attention<q_num_heads=6, kv_num_heads=2, is_causal=1>(q, k, v, "", pk, pv)'
    model = make_model(node, inputs, outputs=("y", "nk", "nv"), opset=23)
    whole = {"q": noise(2, 21, 48), "k": noise(2, 21, 16), "v": noise(2, 21, 16)[::-1].copy()}
    cache = {"pk": noise(2, 2, 0, 8), "pv": noise(2, 2, 0, 8)}
    expected = ReferenceEvaluator(model).run(None, whole | cache)[0]
    compiled = trivet.compile(model)
    for start, end in [(0, 0), (0, 17), (17, 18), (18, 18), (18, 21)]:
        y, pk, pv = compiled.run({n: x[:, start:end] for n, x in whole.items()} | cache).values()
        cache = {"pk": pk, "pv": pv}
        assert_same(y, expected[:, start:end], atol=1e-5)


@pytest.mark.parametrize("mask_type", [np.bool_, F32])
def test_short_masks_windows_and_padding_together(mask_type):
    inputs = QKV | {"mask": (mask_type, ["b", 1, "m", "covered"]), "filled": (np.int64, ["b"])}
    node = """y, "", "", p = Attention<left_window_size=3, right_window_size=1, softcap=2.0,
              qk_matmul_output_mode=3>(q, k, v, mask, "", "", filled)"""

    def feed(queries, keys, covered, filled):
        mask = noise(len(filled), 1, queries, covered)
        mask = mask > -0.5 if mask_type is np.bool_ else np.where(mask > -0.5, mask, -np.inf)
        return qkv(len(filled), queries, keys) | {"mask": mask, "filled": i64(filled)}

    feeds = [feed(5, 19, 19, [19, 7, 0]), feed(1, 9, 6, [6]), feed(4, 3, 1, [1, 1])]
    check(make_model(node, inputs, outputs=("y", "p"), opset=25), feeds)


def test_no_keys_give_zeros():
    model = trivet.compile(make_model("y = Attention(q, k, v)", QKV, opset=23))
    assert_same(model.run(qkv(2, 3, 0))["y"], np.zeros((2, 6, 3, 5), F32))


def test_symbolic_heads_and_widths():
    inputs = {name: (np.float64, ["b", "h" if name == "q" else "g", "n", "d"]) for name in "qkv"}
    model = make_model("y = Attention(q, k, v)", inputs, opset=23)

    def feed(heads, groups, width):
        q, k = noise(2, heads, 3, width), noise(2, groups, 3, width)
        return {"q": q.astype(float), "k": k.astype(float), "v": np.cos(k, dtype=float)}

    check(model, [feed(4, 2, 5), feed(3, 3, 16), feed(3, 1, 1)])
    with pytest.raises(trivet.InputError, match="3 heads cannot share 2 heads evenly"):
        trivet.compile(model).run(feed(3, 2, 4))


def test_the_cache_of_values_keeps_its_own_type():
    feed = qkv(1, 3, 4)
    feed["v"] = feed["v"].astype(np.float16)
    model = make_model("y, pk, pv = Attention(q, k, v)", feed, outputs=("y", "pv"), opset=23)
    check(model, [feed])


def test_the_raw_products_come_before_the_cap():
    node = 'y, "", "", s = Attention<softcap=0.5, scale=1.0>(q, k, v)'
    feed = qkv(1, 3, 4)
    scores = trivet.compile(make_model(node, feed, outputs=("s",), opset=23)).run(feed)["s"]
    assert_same(scores, feed["q"] @ feed["k"].repeat(3, 1).swapaxes(2, 3), atol=1e-5)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(interleaved):
    node = f"""y = RotaryEmbedding<num_heads=3, rotary_embedding_dim=36, interleaved={interleaved}>
               (x, c, s, at)"""
    inputs = {"x": (F32, ["b", "n", 120]), "at": (np.int64, ["b", "n"])}
    angles = noise(9, 18)
    model = make_model(node, inputs, {"c": np.cos(angles), "s": np.sin(angles)}, opset=23)
    positions = [i64([[3]]), i64([[0, 1, 2], [8, 7, 7]]), i64([[]])]
    check(model, [{"x": noise(*at.shape, 120), "at": at} for at in positions])


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ('Attention(q, k, v, "", k)', "past_key and past_value must come together"),
        ("Attention<qk_matmul_output_mode=4>(q, k, v)", "qk_matmul_output_mode is 4"),
        ("Attention<left_window_size=-2>(q, k, v)", "left_window_size is -2"),
        ("Attention<softmax_precision=7>(q, k, v)", "not a float"),
        ("Attention(q, v, v)", "the key has the shape"),
        ("Attention(q, k, v, q)", "attn_mask covers 8 keys, but there are 4"),
        ("RotaryEmbedding(v, q, q)", "cannot turn 5 elements in pairs"),
    ],
)
def test_mistakes(node, message):
    with pytest.raises(trivet.ModelError, match=message):
        trivet.compile(make_model(f"y = {node}", qkv(1, 3, 4), opset=25))
