"""The fused operators that `nn.MultiheadAttention` and its encoder layer call without gradients."""

from typing import Any

from trivet._torch.rules.table import Call, arithmetic, ops
from trivet._value import Value

_PADDING = 1  # The type of a mask that is [batch, keys].


def _attend(
    call: Call, inputs: list[Value], heads: int, weights: list[Value], mask: Any, mask_type: Any
) -> list[Value]:
    """The result, and each head's attention. `weights` are those of both projections."""
    width = inputs[0].shape[2]

    def project(position: int, x: Value) -> Value:
        weight, bias = (ops.narrow(w, 0, position * width, width) for w in weights[:2])
        by_head = ops.dense(x, weight, bias).reshape(*x.shape[:2], heads, width // heads)
        return by_head.transpose(0, 2, 1, 3)

    query, key, value = map(project, range(3), inputs)
    visible = None
    scores = query @ key.transpose(0, 1, 3, 2) / ops.apply("sqrt", [call.value(width // heads)])
    if mask is not None:
        visible = ~ops.cast(mask[:, None, None] if mask_type == _PADDING else mask, "bool")
        scores = ops.apply("select", [visible, scores, call.value(float("-inf"))])
    joined = ops.attention(query, key, value, None, visible, None).transpose(0, 2, 1, 3)
    result = ops.dense(joined.reshape(inputs[0].shape), weights[2], weights[3])
    return [result, ops.softmax(scores, [-1])]


@arithmetic("_native_multi_head_attention")
def multi_head_attention(call: Call, *arguments: Any) -> list[Value]:
    query, key, value, _, heads, *weights, mask, gives_attention, averages, mask_type = arguments
    result, attention = _attend(call, [query, key, value], heads, weights, mask, mask_type)
    if not gives_attention:
        return [result]
    return [result, attention.mean(1) if averages else attention]


@arithmetic("_transformer_encoder_layer_fwd")
def encoder_layer(call: Call, x: Value, width: int, heads: int, *arguments: Any) -> Value:
    uses_gelu, norm_first, epsilon = arguments[4:7]
    gain_1, bias_1, gain_2, bias_2, *dense, mask, mask_type = arguments[7:]

    def attend(x: Value) -> Value:
        return _attend(call, [x] * 3, heads, list(arguments[:4]), mask, mask_type)[0]

    def feed_forward(x: Value) -> Value:
        hidden = ops.dense(x, dense[0], dense[1])
        return ops.dense(ops.gelu(hidden) if uses_gelu else ops.relu(hidden), dense[2], dense[3])

    for block, gain, bias in [(attend, gain_1, bias_1), (feed_forward, gain_2, bias_2)]:
        if norm_first:
            x += block(ops.layer_norm(x, gain, bias, -1, epsilon))
        else:
            x = ops.layer_norm(block(x) + x, gain, bias, -1, epsilon)
    return x
