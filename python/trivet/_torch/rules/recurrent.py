"""Recurrent layers. Each stays one loop, where PyTorch would write out every step."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from trivet._torch.rules.table import Call, ops, require, require_evaluation, rule
from trivet._value import Value

# With PyTorch's gates, in the order in which the builder takes them.
_CELLS = {
    "rnn_tanh": (ops.rnn_tanh, [0]),
    "rnn_relu": (ops.rnn_relu, [0]),
    "gru": (ops.gru, [1, 0, 2]),
    "lstm": (ops.lstm, [0, 3, 1, 2]),
}


def _reordered(x: Value, gates: Sequence[int]) -> Value:
    size = x.shape[0] // len(gates)
    return ops.concat([ops.narrow(x, 0, gate * size, size) for gate in gates], 0)


@rule("recurrent")
def recurrent(
    call: Call,
    kind: str,
    x: Value,
    first: Value | Sequence[Value],
    weights: Sequence[Value],
    *options: Any,
) -> list[Value]:
    run, gates = _CELLS[kind]
    has_biases, depth, dropout, training, is_bidirectional, batch_first = options
    require_evaluation(training and dropout)
    directions, count = 1 + is_bidirectional, 4 if has_biases else 2
    require(len(weights) == depth * directions * count, "proj_size is not supported")
    states = [call.value(state) for state in ([first] if isinstance(first, Value) else first)]
    order = [1, 0, 2] if batch_first else [0, 1, 2]
    x = ops.transpose(call.value(x), order)
    last = []
    for layer in range(depth):
        outputs = []
        for number in range(layer * directions, (layer + 1) * directions):
            own = [_reordered(call.value(w), gates) for w in weights[number * count :][:count]]
            own += [ops.broadcast_to(call.value(0), own[0].shape[:1])] * 2
            start, backward = [state[number] for state in states], number % directions == 1
            *state, output = run(ops.Recurrence(x, own[0], own[1], own[2], own[3], start, backward))
            outputs.append(output)
            last.append([part[None] for part in state])
        x = ops.concat(outputs, 2)
    return [ops.transpose(x, order), *(ops.concat(parts, 0) for parts in zip(*last, strict=True))]


def _whole_layer(kind: str, call: Call, *arguments: Any) -> list[Value]:
    return recurrent(call, kind, *arguments)


for _kind in _CELLS:
    rule(f"{_kind}.input")(partial(_whole_layer, _kind))
