"""Small whole models against the interpreter, on a GPU or on the mock."""

import re
import subprocess

import numpy as np
import pytest
from small_models import model, normal

import trivet


def weights(**shapes):
    """Scaled so that a layer's results are about as large as its inputs."""
    return {
        name: normal(*shape, seed=seed) / np.float32(np.prod(shape) / max(shape)) ** 0.5
        for seed, (name, shape) in enumerate(shapes.items())
    }


def convolutional():
    graph = """g (float[1,3,12,12] x) => (float[1,10] y) {
        stem = Conv<pads=[1,1,1,1]>(x, w1, b1)
        active = Relu(stem)
        pooled = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(active)
        depthwise = Conv<group=16, pads=[1,1,1,1]>(pooled, w2)
        pointwise = Conv(depthwise, w3)
        residual = Add(pointwise, pooled)
        joined = Concat<axis=1>(residual, pooled)
        means = GlobalAveragePool(joined)
        flat = Flatten(means)
        scores = Gemm(flat, w4)
        y = Softmax(scores)
    }"""
    shapes = {"w1": (16, 3, 3, 3), "w2": (16, 1, 3, 3), "w3": (16, 16, 1, 1), "w4": (32, 10)}
    return model(graph, **weights(b1=(16,), **shapes))


def encoder():
    graph = """g (int64[1,seq] ids) => (float[1,seq,64] y) {
        heads = Constant<value_ints=[1,-1,2,32]>()
        merged = Constant<value_ints=[1,-1,64]>()
        words = Gather(table, ids)
        x = LayerNormalization(words, scale, shift)
        projected = MatMul(x, w1)
        split = Reshape(projected, heads)
        queries = Transpose<perm=[0,2,1,3]>(split)
        keys = Transpose<perm=[0,2,3,1]>(split)
        scores = MatMul(queries, keys)
        shares = Softmax(scores)
        mixed = MatMul(shares, queries)
        turned = Transpose<perm=[0,2,1,3]>(mixed)
        context = Reshape(turned, merged)
        dense = MatMul(context, w2)
        bent = Erf(dense)
        residual = Add(bent, x)
        y = LayerNormalization(residual, scale, shift)
    }"""
    return model(
        graph, **weights(table=(50, 64), w1=(64, 64), w2=(64, 64), scale=(64,), shift=(64,))
    )


def recurrent():
    """A loop, a sort, and a size that depends on values."""
    graph = """g (float[seq,2,8] x) => (float[seq,1,2,3] best, int64[4,found] y) {
        three = Constant<value_ints=[3]>()
        states = LSTM<hidden_size=8>(x, w, r)
        totals = Relu(states)
        best, places = TopK(states, three)
        y = NonZero(totals)
    }"""
    return model(graph, **weights(w=(1, 32, 8), r=(1, 32, 8)))


@pytest.mark.parametrize("target", ["cuda", "cuda:sm_75"])
@pytest.mark.parametrize(
    ("network", "dims"), [(convolutional, {}), (encoder, {"seq": 19}), (recurrent, {"seq": 5})]
)
def test_agrees_with_the_interpreter(network, dims, target):
    verification = trivet.verify(network(), target=target, dims=dims)
    assert verification, str(verification)


@pytest.mark.parametrize(("precision", "bound"), [("fp16", 1e-2), ("bf16", 8e-2)])
def test_half_precision_stays_near_float32(precision, bound):
    ids = np.arange(19).reshape(1, 19)
    exact, rounded = (
        trivet.compile(encoder(), target="cuda", dims={"seq": 19}, precision=name)(ids)
        for name in ("fp32", precision)
    )
    assert rounded.dtype == np.float32
    assert 1e-5 < np.abs(rounded - exact).max() < bound


def test_verify_allows_for_rounded_activations():
    verification = trivet.verify(convolutional(), target="cuda", precision="bf16")
    assert verification, str(verification)


@pytest.mark.parametrize("dims", [[], ["--dim", "batch=1", "--dim", "seq=128"]])
def test_a_layer_of_bert_is_seven_kernels(dims):
    options = ["--target", "cuda:sm_90", "--precision", "fp16", "--emit", "program", *dims]
    program = subprocess.check_output(["trivet", "compile", "zoo:bert-base", *options], text=True)
    launches = " ".join(re.findall(r"launch ([a-z]+)", program))
    assert "gemm attention gemm reduce gemm gemm reduce " * 12 in launches
