"""Attention as models write it and exporters spell it: each form is one kernel, and is right."""

import functools
import io
import itertools
import math
import re
import subprocess

import numpy as np
import onnxruntime
import pytest
import torch
from onnx_cases import assert_same
from torch.nn import functional

import trivet

# The exporters warn of their own deprecations, and of every size that they trace.
pytestmark = pytest.mark.filterwarnings("ignore")

HEADS, WIDTH = 4, 8
LOWEST = torch.finfo(torch.float32).min


def scores(q, k):
    return q @ k.transpose(-1, -2) / math.sqrt(WIDTH)


def places(x):
    return torch.arange(x.shape[2])


def seen(k, lengths):
    return (places(k) < lengths[:, None])[:, None, None, :]


def additive(q, k, v, lengths):
    return (scores(q, k) + (1 - seen(k, lengths).float()) * LOWEST).softmax(-1) @ v


def infinite(q, k, v, lengths):
    return scores(q, k).masked_fill(~seen(k, lengths), -math.inf).softmax(-1) @ v


def both_lengths(q, k, v, lengths):
    """GluonNLP's: padded queries are masked too, and the weights are masked again."""
    mask = seen(k, lengths) & seen(q, lengths).transpose(-1, -2)
    return (torch.where(mask, scores(q, k), -1e18).softmax(-1) * mask) @ v


def causal(q, k, v, lengths):
    mask = (places(k) <= places(q)[:, None]) & seen(k, lengths)
    return torch.where(mask, scores(q, k), LOWEST).softmax(-1) @ v


def relative_bias(q, k, v, lengths):
    table = torch.linspace(-1, 1, 9 * HEADS).reshape(9, HEADS)
    distance = (places(k) - places(q)[:, None]).clamp(-4, 4) + 4
    bias = functional.embedding(distance, table).permute(2, 0, 1)
    return (scores(q, k) + bias + torch.where(seen(k, lengths), 0, -math.inf)).softmax(-1) @ v


def built_in(q, k, v, lengths):
    return functional.scaled_dot_product_attention(q, k, v, seen(k, lengths))


def heads_in_the_batch(q, k, v, lengths):
    """BART's, and that of `nn.MultiheadAttention`."""
    products = torch.bmm(q.flatten(0, 1) * WIDTH**-0.5, k.flatten(0, 1).transpose(1, 2))
    by_head = products.view(-1, HEADS, q.shape[2], k.shape[2])
    masked = by_head + torch.where(seen(k, lengths), 0, -math.inf)
    return torch.bmm(masked.flatten(0, 1).softmax(-1), v.flatten(0, 1)).view(q.shape)


def einsum_with_a_cap(q, k, v, lengths):
    capped = torch.tanh(torch.einsum("bhqd,bhkd->bhqk", q, k) / 5) * 5
    weights = capped.masked_fill(~seen(k, lengths), -math.inf).softmax(-1)
    return torch.einsum("bhqk,bhkd->bhqd", weights, v)


FORMS = [
    additive,
    infinite,
    both_lengths,
    causal,
    relative_bias,
    built_in,
    heads_in_the_batch,
    einsum_with_a_cap,
]


class CrossAttention(torch.nn.Module):
    def __init__(self, form):
        super().__init__()
        torch.manual_seed(0)
        self.form = form
        self.layers = torch.nn.ModuleList(torch.nn.Linear(128, HEADS * WIDTH) for _ in "qkv")
        with torch.no_grad():
            for layer in self.layers:  # Both 16-bit types hold these exactly.
                layer.weight.copy_(torch.randint(-64, 64, layer.weight.shape) / 256)

    def forward(self, x, memory, lengths):
        q, k, v = (
            layer(y).view(y.shape[0], y.shape[1], HEADS, WIDTH).transpose(1, 2)
            for layer, y in zip(self.layers, (x, memory, memory), strict=True)
        )
        return self.form(q, k, v, lengths).transpose(1, 2).flatten(2)


def padded_batch(queries, keys, lengths):
    torch.manual_seed(queries)
    x, memory = (torch.randn(len(lengths), n, 128) for n in (queries, keys))
    return x, memory, torch.tensor(lengths)


@functools.cache
def exported(form, dynamo=False):
    module, sample = CrossAttention(form).eval(), padded_batch(5, 7, [7, 3])
    axes = {"x": {0: "batch", 1: "queries"}, "memory": {0: "batch", 1: "keys"}}
    axes["lengths"] = {0: "batch"}
    if dynamo:
        program = torch.onnx.export(module, sample, dynamic_shapes=axes, verbose=False)
        return program.model_proto.SerializeToString()
    file = io.BytesIO()
    torch.onnx.export(module, sample, file, dynamo=False, input_names=[*axes], dynamic_axes=axes)
    return file.getvalue()


def assert_right_on_padded_batches(source, model, atol=2e-5):
    # Under an infinite mask, a length of 0 gives NaNs or zeros, and only in its own sequence.
    for case in [(50, 47, [47, 1, 20]), (1, 33, [33, 0, 32])]:
        feed = {x.name: y.numpy() for x, y in zip(model.inputs, padded_batch(*case), strict=True)}
        (expected,) = onnxruntime.InferenceSession(source).run(None, feed)
        assert np.isfinite(expected[0]).all()
        assert_same(model(**feed), expected, atol=atol)


def kernels(model, folder):
    (folder / "model.onnx").write_bytes(model)
    command = ["trivet", "compile", folder / "model.onnx", "--emit", "loops"]
    return re.findall(r"^kernel ([a-z]+)_", subprocess.check_output(command, text=True), re.M)


@pytest.mark.parametrize(("form", "dynamo"), [*((form, False) for form in FORMS), (built_in, True)])
def test_each_form_is_one_kernel(form, dynamo, tmp_path):
    source = exported(form, dynamo)
    found = kernels(source, tmp_path)
    assert "attention" in found
    assert "reduce" not in found
    assert_right_on_padded_batches(source, trivet.compile(source))


OPTIONS = [
    *({"opt_level": level} for level in (0, 1, 2)),
    {"executor": "vm"},
    *(
        {"precision": precision, "fast_math": fast}
        for precision, fast in itertools.product(("fp32", "fp16", "bf16"), (False, True))
    ),
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("form", [additive, infinite])
def test_masks_hold_under_every_option(form, options):
    model = trivet.compile(exported(form), **options)
    # A weight that is off by 1e-4 moves a mean of values, which reach 8.
    atol = 8e-4 if options.get("fast_math") else 2e-5
    assert_right_on_padded_batches(exported(form), model, atol)

    x, memory, lengths = (tensor.numpy() for tensor in padded_batch(9, 40, [13]))
    other_padding = memory.copy()
    other_padding[:, 13:] *= 100
    np.testing.assert_array_equal(model(x, other_padding, lengths), model(x, memory, lengths))
