"""Models that read only part of a value: the results are ONNX Runtime's, for less work."""

import re

import numpy as np
import onnxruntime
import pytest
from onnx_cases import assert_same, emit, i64, make_model, noise

import trivet

WIDTH = 32
LAYER = """
    q0 = MatMul(x, wq) q1 = Add(q0, bias) q2 = Reshape(q1, split)
    k0 = MatMul(x, wk) k1 = Reshape(k0, split)
    v0 = MatMul(x, wv) v1 = Reshape(v0, split)
    q = Transpose<perm=[0, 2, 1, 3]>(q2)
    k = Transpose<perm=[0, 2, 3, 1]>(k1)
    v = Transpose<perm=[0, 2, 1, 3]>(v1)
    scores = MatMul(q, k) masked = Add(scores, mask) p = Softmax(masked) mixed = MatMul(p, v)
    c0 = Transpose<perm=[0, 2, 1, 3]>(mixed) c1 = Reshape(c0, merged) c2 = MatMul(c1, wo)
    r = Add(c2, x) a = LayerNormalization(r, bias, bias)
    up = MatMul(a, wu) bent = Erf(up) down = MatMul(bent, wd)
    s = Add(down, a) h = LayerNormalization(s, bias, bias)
"""
SQUARES = ["wq", "wk", "wv", "wo", "wu", "wd"]
WEIGHTS = dict(zip(SQUARES, noise(6, WIDTH, WIDTH) / 6, strict=True)) | {
    "bias": noise(WIDTH),
    "split": i64([0, 0, 4, 8]),
    "merged": i64([0, 0, WIDTH]),
    "first": i64(0),
    "last": i64(-1),
    "end": i64([1000]),
    **{name: i64([i]) for i, name in enumerate(["zero", "one", "two", "three"])},
}
PORTS = {"x": (np.float32, ["batch", "seq", WIDTH]), "mask": (np.float32, ["batch", 1, 1, "seq"])}
FIRST = "y = Gather<axis=1>(h, first)"
HEADS = {
    "first token": FIRST,
    "last token": "y = Gather<axis=1>(h, last)",
    "up to three tokens": "y = Slice(h, zero, three, one)",
    "every other token": "y = Slice(h, one, end, one, two)",
    "a slice of a slice": "t = Slice(h, zero, end, one, two) y = Gather<axis=1>(t, last)",
    "one sample": "y = Gather(h, last)",
    "some columns": "y = Slice(down, one, three, two)",
    "both ends": "f = Gather<axis=1>(h, first) l = Gather<axis=1>(h, last) y = Sub(f, l)",
    "from a token that data picks": "n = ArgMax(pick) y = Slice(h, n, end, one)",
}


def sample(batch, seq):
    mask = np.zeros((batch, 1, 1, seq), np.float32)
    mask[-1:, ..., (seq + 1) // 2 :] = -np.inf
    return {"x": noise(batch, seq, WIDTH), "mask": mask}


@pytest.mark.parametrize("head", HEADS)
def test_an_encoder_layer_under(head):
    pick = {"pick": np.float32([0, 1, 0])}
    source = make_model(LAYER + HEADS[head], PORTS | pick, WEIGHTS)
    model = trivet.compile(source)
    session = onnxruntime.InferenceSession(source.SerializeToString())
    for batch, seq in [(1, 1), (3, 2), (2, 19)]:
        inputs = sample(batch, seq) | pick
        assert_same(model(**inputs), session.run(None, inputs)[0], atol=2e-5)


def test_only_keys_and_values_are_computed_for_every_token(tmp_path):
    graph = emit(make_model(LAYER + FIRST, PORTS, WEIGHTS), "graph", tmp_path)
    products = re.findall(r"(?:matmul|attention)\(.*\) : f32\[(.*?)\]", graph)
    assert [shape for shape in products if shape.startswith("batch,seq")] == ["batch,seq,64"]
    assert products.count("batch,1,32") == 4
    assert {"batch,4,1,seq", "batch,4,1,8"} < set(products)


def test_no_tokens():
    sliced = trivet.compile(make_model(LAYER + HEADS["up to three tokens"], PORTS, WEIGHTS))
    assert sliced(**sample(2, 0)).shape == (2, 0, WIDTH)
    gathered = trivet.compile(make_model(LAYER + FIRST, PORTS, WEIGHTS))
    assert gathered(**sample(0, 5)).shape == (0, WIDTH)
    with pytest.raises(trivet.InputError, match=r"Gather.*index 0 is out of range"):
        gathered(**sample(2, 0))


def test_an_index_that_the_result_depends_on_is_still_checked():
    nodes = "e = Gather(wq, ids) h = MatMul(e, wk) " + FIRST
    model = trivet.compile(make_model(nodes, {"ids": (np.int64, [1, "seq"])}, WEIGHTS))
    assert_same(model(i64([[5, 6]])), WEIGHTS["wq"][[5]] @ WEIGHTS["wk"])
    with pytest.raises(trivet.InputError, match="index 32 is out of range"):
        model(i64([[32, 6]]))
