"""Products, attention and normalisation."""

from collections.abc import Sequence
from typing import Any

import torch

from trivet._torch.rules.table import (
    Call,
    arithmetic,
    ops,
    product,
    require,
    require_evaluation,
    rule,
    type_of,
)
from trivet._value import Size, Value

_Maybe = Value | None


@arithmetic("matmul", "mm.default", "bmm.default", "mv", "dot")
def matmul(call: Call, a: Value, b: Value) -> Value:
    return ops.matmul(a, b)


@arithmetic("addmm.default", "baddbmm.default", "addmv")
def addmm(call: Call, bias: Value, a: Value, b: Value, beta: Any = 1, alpha: Any = 1) -> Value:
    product = ops.matmul(a, b) if alpha == 1 else ops.matmul(a, b) * alpha
    return product if beta == 0 else product + (bias if beta == 1 else bias * beta)


@arithmetic("linear")
def linear(call: Call, x: Value, weight: Value, bias: _Maybe) -> Value:
    if weight.ndim == 2:
        return ops.dense(x, weight, bias)
    return x @ weight if bias is None else x @ weight + bias


@rule("einsum")
def einsum(call: Call, equation: str, operands: Sequence[Value], path: Any = None) -> Value:
    return ops.einsum(equation, [call.value(x) for x in operands])


def _by_head(x: Value, leading: Sequence[Size]) -> Value:
    """As [batch, heads, length, width], where `leading` are the result's axes before its heads."""
    x = ops.unsqueeze(x, range(max(len(leading), 1) + 3 - x.ndim))
    return ops.reshape(
        ops.broadcast_to(x, [*(leading or [1]), *x.shape[-3:]]), [product(leading), *x.shape[-3:]]
    )


@rule("scaled_dot_product_attention")
def attention(
    call: Call,
    query: Value,
    key: Value,
    value: Value,
    mask: _Maybe,
    dropout: float,
    is_causal: bool,
    scale: Any = None,
    enable_gqa: bool = False,
) -> Value:
    require_evaluation(dropout)
    shape = call.shape
    query = ops.broadcast_to(call.value(query), [*shape[:-1], query.shape[-1]])
    if scale is not None and not isinstance(scale, int | float):
        query, scale = query * call.value(scale), 1
    query, key, value = (_by_head(call.value(x), shape[:-3]) for x in (query, key, value))
    if mask is not None and len(shape) > 4:
        mask = _by_head(mask, shape[:-3])
    bias, visible = None, mask
    if mask is not None and type_of(mask) != "bool":
        # A query for which all is minus infinity gives zeros, as one that sees no key does.
        bias, visible = call.value(mask), ~(call.value(mask) <= -torch.inf)
    return ops.reshape(ops.attention(query, key, value, bias, visible, scale, is_causal), shape)


@rule("_scaled_dot_product_flash_attention_for_cpu")
def flash_attention(
    call: Call, *arguments: Any, attn_mask: _Maybe = None, scale: Any = None
) -> Value:
    """PyTorch's decomposition has something else for its second result."""
    query, key, value, dropout, is_causal = arguments
    return attention(call, query, key, value, attn_mask, dropout, is_causal, scale)


def _per_channel(call: Call, vector: _Maybe, x: Value, default: int) -> Value:
    return ops.broadcast_to(call.value(default), [x.shape[1]]) if vector is None else vector


@arithmetic("batch_norm", "_native_batch_norm_legit_functional", "native_batch_norm")
@arithmetic("_native_batch_norm_legit.default")
def batch_norm(
    call: Call,
    x: Value,
    gain: _Maybe,
    bias: _Maybe,
    mean: _Maybe,
    variance: _Maybe,
    training: bool,
    momentum: float,
    epsilon: float,
    *_: Any,
) -> Value:
    require(x.ndim >= 2, "its input needs a batch and channels")
    if mean is None or variance is None:
        axes = [0, *range(2, x.ndim)]
        mean, variance = (ops.squeeze(moment, axes) for moment in ops.moments(x, axes))
    else:
        require_evaluation(training)
    return ops.batch_norm(x, gain, _per_channel(call, bias, x, 0), mean, variance, epsilon)


@arithmetic("_native_batch_norm_legit_no_training", "_batch_norm_no_update")
def frozen_batch_norm(call: Call, *arguments: Any) -> Value:
    x, gain, bias, mean, variance, momentum, epsilon = arguments
    return batch_norm(call, x, gain, bias, mean, variance, False, momentum, epsilon)


@arithmetic("_native_batch_norm_legit.no_stats")
def own_batch_norm(call: Call, x: Value, gain: _Maybe, bias: _Maybe, *arguments: Any) -> Value:
    return batch_norm(call, x, gain, bias, None, None, *arguments)


@arithmetic("layer_norm", "native_layer_norm")
def layer_norm(
    call: Call, x: Value, shape: Sequence[Size], gain: _Maybe, bias: _Maybe, epsilon: float, *_: Any
) -> Value | list[Value]:
    scale = call.value(1) if gain is None else gain
    result = ops.layer_norm(x, scale, bias, -len(shape), epsilon)
    if not isinstance(call.node.meta["val"], list | tuple):
        return result
    mean, variance = ops.moments(x, range(-len(shape), 0))
    return [result, mean, 1 / ops.apply("sqrt", [variance + epsilon])]


@arithmetic("rms_norm")
def rms_norm(
    call: Call, x: Value, shape: Sequence[Size], gain: _Maybe, epsilon: float | None
) -> Value:
    if epsilon is None:
        epsilon = torch.finfo(getattr(torch, type_of(x))).eps
    normal = ops.rms_norm(x, -len(shape), epsilon)
    return normal if gain is None else normal * gain


@arithmetic("group_norm")
def group_norm(
    call: Call, x: Value, groups: Size, gain: _Maybe, bias: _Maybe, epsilon: float, *_: Any
) -> Value:
    return ops.group_norm(x, _per_channel(call, gain, x, 1), bias, groups, epsilon)


@arithmetic("native_group_norm")
def native_group_norm(call: Call, x: Value, gain: _Maybe, bias: _Maybe, *sizes: Any) -> Value:
    *_, groups, epsilon = sizes
    return group_norm(call, x, groups, gain, bias, epsilon)


@arithmetic("instance_norm")
def instance_norm(call: Call, *arguments: Any) -> Value:
    x, gain, bias, mean, variance, uses_input, momentum, epsilon, _ = arguments
    if not uses_input:
        return batch_norm(call, x, gain, bias, mean, variance, False, momentum, epsilon)
    require_evaluation(mean is not None)
    return group_norm(call, x, x.shape[1], gain, bias, epsilon)


@arithmetic("_cdist_forward")
def distances(call: Call, a: Value, b: Value, order: float, mode: Any) -> Value:
    require(0 < order < torch.inf, f"the order {order} is not supported")
    return (abs(a[..., :, None, :] - b[..., None, :, :]) ** order).sum(-1) ** (1 / order)


@arithmetic("_pdist_forward")
def distances_within(call: Call, x: Value, order: float) -> Value:
    rows = x.shape[0]
    require(isinstance(rows, int), "the number of rows must be fixed")
    pairs = [call.graph.constant(places) for places in torch.triu_indices(rows, rows, 1)]
    return ops.subscript(distances(call, x, x, order, None), pairs)
