"""ATen's operators against eager PyTorch. A family's cases are the outputs of one model."""

import math
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.nn import functional as F  # noqa: N812
from torch_cases import Lambda, disturbed, tensors, trace

import trivet

aten = torch.ops.aten


def operands():
    torch.manual_seed(0)
    return {
        "x": torch.randn(3, 4, 5),
        "y": torch.randn(4, 5),
        "unit": torch.rand(4, 5) * 0.9 + 0.05,
        "odd": torch.tensor([0.0, -0.0, 1.5, -2.5, math.inf, -math.inf, math.nan]),
        "whole": torch.randint(-9, 9, (4, 5)),
        "small": torch.randint(1, 4, (4, 5), dtype=torch.int32),
        "byte": torch.randint(0, 255, (4, 5), dtype=torch.uint8),
        "mask": torch.rand(4, 5) > 0.4,
        "places": torch.tensor([[2, 0, 3, 3, 1], [1, 0, 2, 3, 1]]),
        "image": torch.randn(2, 4, 9, 7),
        "taps": torch.randn(4, 2, 3, 2),
        "bias": torch.randn(4),
    }


def functions(t):
    names = "neg abs exp erf erfc tanh sin cos tan atan asinh sinh cosh floor ceil round trunc sign"
    yield from (getattr(torch, name)(t.x * 2) for name in names.split())
    names = (
        "sqrt rsqrt log log2 log10 log1p expm1 exp2 reciprocal asin acos atanh logit square frac"
    )
    yield from (getattr(torch, name)(t.unit) for name in names.split())
    names = (
        "relu relu6 silu gelu mish hardswish hardsigmoid hardtanh elu selu celu softplus sigmoid"
    )
    yield from (getattr(F, name)(t.x * 4) for name in names.split())
    yield from (F.leaky_relu(t.x, 0.2), F.gelu(t.x, approximate="tanh"), F.softplus(t.x, 3, 2))
    yield from (F.prelu(t.x, t.bias), F.glu(t.x, 1), F.logsigmoid(t.x), F.threshold(t.x, 0.1, 7))
    yield from (t.odd.isnan(), t.odd.isinf(), t.odd.nan_to_num(), (t.unit + 1).acosh())
    yield from (t.y.view(torch.int32), torch.atan2(t.x, t.y), torch.atan2(t.odd[:, None], t.odd))


def arithmetic(t):
    yield from (t.x + t.y, torch.add(t.x, t.y, alpha=2), 3 - t.x, t.x / t.unit, 2 / t.unit)
    yield from (t.x**2, t.unit**-0.5, 2**t.x, t.unit**t.y, t.whole**3, t.x.lerp(t.y, 0.3))
    for a, b in [(t.x * 5, t.unit), (t.whole, t.small), (t.whole, -3), (t.x, -0.7)]:
        yield from (a % b, a // b, a.fmod(b), a.div(b, rounding_mode="trunc"))
    yield from (t.x.clamp(-0.5, 0.2), t.x.clamp(max=t.y), t.x.clamp_min(0), t.x.maximum(t.y))
    yield from (t.whole & 6, t.whole | t.small, t.whole ^ 3, ~t.whole, t.whole << 2, t.whole >> 1)
    yield from (t.x > t.y, t.x <= 0, t.whole == 3, t.whole != t.small, t.x.logical_and(t.whole))
    yield from (t.x.where(t.mask, 2), t.x.masked_fill(t.mask, -math.inf), t.mask.logical_not())


def promotion(t):
    yield from (t.whole + 0.5, t.whole / t.small, t.small * t.whole, t.byte + 200, t.byte - t.small)
    yield from (t.mask + t.mask, t.mask * t.mask, t.mask + 1, t.mask * 0.5, t.mask > t.mask[0])
    yield from (
        t.small * t.whole[0, 0],
        t.y * t.y.double()[0, 0],
        t.y + t.y.double(),
        t.whole.exp(),
    )
    yield from (t.y.half() + t.y.bfloat16(), t.y.half() * 3, t.small < 2.5, t.whole.clamp(0.5))
    yield from (t.mask.sum(), t.byte.sum(0), t.small.cumsum(1), t.small.sum(dtype=torch.float64))
    yield from (t.x.long(), t.x.bool(), t.mask.to(t.y), t.y.type_as(t.small))
    yield from (torch.cat([t.small, t.y]), t.mask.where(t.mask[0], 2), t.whole * (1 << 55) + 1)


def reductions(t):
    for reduce in (torch.sum, torch.mean, torch.amax, torch.amin, torch.logsumexp, torch.var):
        yield from (reduce(t.x, (0, -1)), reduce(t.x, 1, keepdim=True))
    yield from (t.x.sum(), t.x.max(), t.x.prod(1), t.y[0, 0].sum(0), t.x.std(1, correction=0))
    yield from (t.x.max(1), t.whole.min(0, keepdim=True), t.x.argmax(), t.x.argmin(-1, True))
    yield from (t.mask.any(), t.mask.all(0), t.whole.any(1), torch.var_mean(t.x, 2))
    yield from (t.x.norm(p, 1) for p in (0, 1, 2, 3, math.inf))
    yield from (
        t.x.softmax(1),
        t.x.log_softmax(-1),
        t.x.cumsum(1),
        t.x.cumprod(0),
        F.normalize(t.x),
    )
    yield from (t.x.sort(1), t.whole.sort(stable=True, descending=True), t.x.argsort(0))
    yield from (t.x.topk(2), t.x.topk(3, 1, largest=False), t.y.half().topk(1))


def shapes(t):
    x = t.x
    yield from (x.view(-1, 10), x.flatten(1), x.unflatten(1, (2, 2)), x.permute(2, 0, 1), t.y.T)
    yield from (
        x.mT,
        x.movedim(0, 2),
        x[None].squeeze(),
        x[:1].squeeze((0, 1)),
        x.expand(2, 3, 4, 5),
    )
    yield from (x[1], x[..., -2], x[:, 1:3], x[:, -3:99, ::2], x[:, 3:1], x.narrow(2, 1, 3))
    yield from (x.split(2, 2), x.split([1, 3], 1), x.chunk(2), x.unbind(1), torch.stack([x, -x], 2))
    yield from (x.flip(0, 2), x.roll((1, -2), (0, 2)), x.roll(7), x.repeat(2, 1, 2, 1), x.tile(2))
    yield from (x.triu(1), x.tril(-1), x.diagonal(1, 2, 0), x.as_strided((3, 3), (7, 2), 1))
    yield from (x.repeat_interleave(2, 1), x.unfold(2, 3, 2), F.pad(x, (1, -1, 0, 2), value=3))
    yield from (F.pad(x, (2, 1, 1, 3), mode) for mode in ("reflect", "replicate"))
    yield from (F.pad(x, (2, 1), "circular"), F.pixel_shuffle(t.image, 2), t.bias.diag())


def creation(t):
    yield from (torch.zeros(2, 3), t.x.new_ones(4), torch.full_like(t.whole, 7), torch.eye(3, 4))
    yield from (torch.arange(5), torch.arange(9, 2, -3), torch.arange(0.5, 3, 0.3))
    yield from (torch.linspace(-1, 2, 7), torch.tensor([1, 2]) + t.bias[:2], F.one_hot(t.places, 4))


def indexing(t):
    x, y, at = t.x, t.y, t.places
    yield from (F.embedding(at, y), y.index_select(1, at[0]), y.gather(0, at), x[:, at], y[at, -at])
    yield from (x[at % 3, :, at[0]], t.image[:, at, at[:1], 2:], y.take_along_dim(at, 0))
    yield from (y.scatter(0, at[:1], -y), y.scatter(0, at, 9), y.scatter_add(0, at, y))
    for reduce in ("prod", "mean", "amax"):
        yield from (y.scatter_reduce(0, at, y, reduce, include_self=own) for own in (False, True))
    yield from (y.index_add(0, at[0], y[at[1]]), y.index_put((at[0], at[1]), y[0], accumulate=True))
    yield from (y.masked_scatter(t.mask, x), y.index_fill(1, at[0], 2))
    yield from (F.embedding_bag(at, y, mode=mode, padding_idx=3) for mode in ("sum", "mean", "max"))


def searching(t):
    edges = t.y.sort(1).values
    yield from (torch.bucketize(t.whole, t.small[0].cumsum(0), right=r) for r in (False, True))
    yield from (torch.bucketize(t.odd, edges[0], out_int32=True), torch.searchsorted(edges[0], 0.1))
    yield torch.searchsorted(edges, t.y, side="right")
    yield torch.searchsorted(t.y, t.unit, sorter=t.y.argsort(1))
    yield from (t.odd.fmax(t.odd[:, None]), t.odd.fmin(t.odd[:, None]), t.whole.fmax(t.small))


def scalars(t):
    x, zero = t.y[0, 0], t.places[0, 1]
    yield from (x.unfold(0, 1, 1), x.gather(0, zero), x.gather(0, zero[None]))
    yield from (x.scatter(0, zero, 9), x.scatter_reduce(0, zero, x * 3, "mean"))
    yield x.masked_scatter(t.mask, t.x)


def sizes_from_data(t):
    yield from (t.y.repeat_interleave(t.places[0], 1), t.y[0, 0].masked_select(t.unit[0, 0] > 0))
    yield from (t.mask.nonzero(), t.x[:, t.mask], t.x.masked_select(t.mask), t.y[t.y > 0].sum())
    yield from (t.y * t.whole.max().item(), t.y * t.unit[0, 0].item())


def in_place(t):
    x = t.x.clone()
    row = x[1]
    x[:, 1:3] = t.y[0]
    x[0, :, ::2] *= 2
    row.relu_().add_(t.y)
    x[2, t.mask] = 5
    x[t.places[0, :2], 0] = t.y[:2]
    x.transpose(0, 1)[3].zero_()
    y = t.y + 1
    before = y * 2
    yield from (x, row, y.clamp_(0, 1), before, (t.small + 1).mul_(t.whole))


def products(t):
    x, y = t.x, t.y
    yield from (x @ y.T, x @ y[0], y[0] @ y[1], torch.bmm(x, x.mT), F.linear(x, y, t.bias))
    yield from (t.bias.addmm(y, y.T, beta=0.5, alpha=2), torch.einsum("bij,kj->kbi", x, y))
    yield from (t.whole @ t.whole.T, t.bias.outer(y[0]), torch.cdist(y, x[0], 3), torch.pdist(y))


def attention(t):
    attend, heads = F.scaled_dot_product_attention, t.image
    query, blind = heads[:, :, :4], t.mask & (t.bias > t.bias.min())[:, None]
    key, value = heads[:, :, 4:], heads[:, :, 4:, :3] * 2
    hidden = t.y.masked_fill(~blind, -math.inf)
    yield from (attend(query, key, value, mask) for mask in (None, blind, t.y, hidden))
    yield from (attend(query, key, value, is_causal=True, scale=0.2), attend(t.x, t.x, t.x))
    yield from (attend(query, key[:, :2], value[:, :2], enable_gqa=True), attend(t.y, t.y, t.y))
    yield attend(*[heads.view(2, 2, 3, 3, 14)] * 3, t.x[:, :3, :3])


def norms(t):
    image, gain, bias = t.image, t.unit[:, 0], t.bias
    yield F.batch_norm(image, t.y[:, 0], t.unit[:, 1], gain, bias, eps=0.1)
    yield from (F.batch_norm(image, None, None, training=True), F.instance_norm(image, weight=gain))
    yield from (F.layer_norm(t.x, (4, 5), t.y, t.unit, 0.1), F.layer_norm(t.x, (5,)))
    yield from (F.group_norm(image, 2, gain, bias), F.rms_norm(t.x, (5,), t.y[0]))
    yield from (
        F.local_response_norm(image, 3, 0.5),
        aten.native_layer_norm(t.x, [5], None, None, 1),
    )


def convolutions(t):
    image, taps, bias = t.image, t.taps, t.bias
    yield from (F.conv2d(image, taps, bias, 2, (1, 2), 1, 2), F.conv2d(image[0, :2], taps))
    yield F.conv2d(image, taps, None, 1, "same", (2, 3), 2)
    yield from (
        F.conv1d(image[:, :2, 0], taps[..., 0], bias, 2, 1),
        F.conv3d(image[None], taps[..., None]),
    )
    yield F.conv_transpose2d(image, taps, bias, (2, 3), 1, (1, 2), 2)
    yield from (F.unfold(image, 3, 1, 1, 2), F.fold(t.x[:, :, :4], (3, 3), 2))


def pools(t):
    image = t.image
    yield from (
        F.max_pool2d(image, 3, 2, 1),
        F.max_pool2d(image[0], 2),
        F.max_pool1d(t.x, 2, 1, 0, 2),
    )
    yield F.max_pool2d(image, (3, 2), 2, 1, ceil_mode=True, return_indices=True)
    yield from (
        F.avg_pool2d(image, 3, 2, 1, ceil, pads) for ceil in (False, True) for pads in (False, True)
    )
    yield from (
        F.avg_pool2d(image, 2, divisor_override=3),
        F.avg_pool3d(image, 2),
        F.avg_pool1d(t.x, 2),
    )
    for size in (1, (3, 7), (4, 3), (11, 2)):
        yield from (F.adaptive_avg_pool2d(image, size), F.adaptive_max_pool2d(image, size))
    yield from (F.adaptive_avg_pool1d(t.x, 3), F.adaptive_avg_pool3d(image, 2))


def resampling(t):
    for mode in ("nearest", "nearest-exact", "bilinear", "bicubic"):
        yield F.interpolate(t.image, (5, 11), mode=mode)
        yield from (F.interpolate(t.image, scale_factor=s, mode=mode) for s in (2, (0.75, 1.5)))
    for mode in ("bilinear", "bicubic"):
        yield F.interpolate(t.image, (13, 4), mode=mode, align_corners=True)
        yield F.interpolate(t.image, (4, 3), mode=mode, antialias=True)
    yield from (F.interpolate(t.x, 8, mode="linear"), F.interpolate(t.image, 1, mode="bilinear"))
    grid = t.image[:, :, :3, :2]
    for mode, beyond in [("bilinear", "zeros"), ("nearest", "border"), ("bicubic", "reflection")]:
        yield F.grid_sample(t.image, grid, mode, beyond, mode == "nearest")


def branches(t):
    for test in (t.x.sum() > 0, t.x.sum() <= 0):
        yield torch.cond(test, lambda x: x.sin() + t.y, lambda x: x * t.y - 1, (t.x,))


def assert_close(actual, expected, part=1e-4):
    for number, (ours, theirs) in enumerate(zip(tensors(actual), tensors(expected), strict=True)):
        largest = theirs.double().nan_to_num(0, 0, 0).abs().max() if theirs.numel() else 0
        torch.testing.assert_close(
            ours,
            theirs,
            rtol=0,
            atol=part * float(largest) if theirs.is_floating_point() else 0,
            equal_nan=True,
            msg=lambda text, number=number: f"output {number}: {text}",
        )


def as_module(family):
    names = list(operands())
    return Lambda(
        lambda *given: tuple(
            tensors(list(family(SimpleNamespace(**dict(zip(names, given, strict=True))))))
        )
    )


FAMILIES = [functions, arithmetic, promotion, reductions, shapes, creation, indexing, in_place]
FAMILIES += [products, attention, norms, convolutions, pools, resampling, searching, scalars]


@pytest.mark.parametrize("family", [*FAMILIES, sizes_from_data, branches])
def test_operators(family):
    module, inputs = as_module(family), tuple(operands().values())
    assert_close(trivet.compile(module, example_inputs=inputs)(*inputs), module(*inputs))


@pytest.mark.parametrize(
    "family", [promotion, shapes, creation, in_place, convolutions, resampling]
)
def test_traced_operators(family):
    module, inputs = as_module(family), tuple(operands().values())
    model = trivet.compile(trace(module, inputs), example_inputs=inputs)
    assert_close(model(*inputs), module(*inputs))


@pytest.mark.parametrize("family", [reductions, products, norms, convolutions, pools])
def test_operators_that_are_decomposed_already(family):
    module, inputs = as_module(family), tuple(operands().values())
    core = torch.export.export(module, inputs).run_decompositions()
    assert_close(trivet.compile(core)(*inputs), module(*inputs))


@torch.no_grad()
def test_recurrent_layers_take_any_length():
    torch.manual_seed(0)
    layers = (
        nn.LSTM(5, 6, 2, bidirectional=True, batch_first=True),
        nn.GRU(5, 4, bias=False),
        nn.RNN(5, 3, nonlinearity="relu"),
    )
    module = Lambda(lambda *parts: [layer(parts[-1]) for layer in parts[:-1]], *layers)
    shapes = {"inputs_0": ("a", "b", 5)}
    model = trivet.compile(module, example_inputs=torch.randn(3, 4, 5), shapes=shapes)
    x = torch.randn(2, 7, 5)
    assert_close(model(x), module(x))


@torch.no_grad()
def test_the_fused_operators_of_transformer_layers():
    def function(first, second, heads, x, padding):
        causal = torch.ones(5, 5, dtype=torch.bool).triu(1)
        return first(x, src_key_padding_mask=padding), second(x, causal), *heads(x, x, x)

    layers = (
        nn.TransformerEncoderLayer(8, 2, 12, batch_first=True),
        nn.TransformerEncoderLayer(8, 4, 12, activation="gelu", batch_first=True, norm_first=True),
        nn.MultiheadAttention(8, 2, batch_first=True),
    )
    inputs = torch.randn(2, 5, 8), torch.arange(5) >= torch.tensor([[5], [3]])
    module = disturbed(Lambda(function, *layers), *inputs)
    traced = trace(module, inputs)
    assert "aten::_transformer_encoder_layer_fwd" in str(traced.inlined_graph)
    assert "aten::_native_multi_head_attention" in str(traced.inlined_graph)
    assert_close(trivet.compile(traced, example_inputs=inputs)(*inputs), module(*inputs))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@torch.no_grad()
def test_modules_of_16_bits(dtype):
    """Against float32 on the same weights. Each of the eight layers rounds once."""
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.GELU(), nn.MaxPool2d(2), nn.Flatten()
    module = nn.Sequential(*layers, nn.Linear(72, 16), nn.LayerNorm(16), nn.Softmax(1))
    x = torch.randn(4, 3, 8, 8).to(dtype)
    model = trivet.compile(disturbed(module, x.float()).to(dtype), example_inputs=x)
    result = model(x)
    assert result.dtype == dtype
    assert_close(result.float(), module.float()(x.float()), 4 * torch.finfo(dtype).eps)
