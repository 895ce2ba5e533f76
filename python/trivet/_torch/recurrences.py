"""Keeps a recurrent layer's length free. Export would step through the example, and so fix it."""

from typing import Any

import torch

_KINDS = "rnn_tanh", "rnn_relu", "gru", "lstm"
_KIND_OF = {
    function: kind
    for kind in _KINDS
    for function in (getattr(torch, kind), getattr(torch.ops.aten, kind).input)
}


def _run(kind: str, x: Any, states: list[Any], *rest: Any) -> list[Any]:
    return list(getattr(torch, kind)(x, states if kind == "lstm" else states[0], *rest))


def _stand_ins(kind: str, x: Any, states: list[Any], *rest: Any) -> list[Any]:
    directions = 1 + rest[-2]
    output = x.new_empty(*x.shape[:2], directions * states[0].shape[2])
    return [output, *map(torch.empty_like, states)]


_LIBRARY = torch.library.Library("trivet", "DEF")
_LIBRARY.define(
    "recurrent(str kind, Tensor x, Tensor[] states, Tensor[] weights, bool has_biases, int depth, "
    "float dropout, bool training, bool is_bidirectional, bool batch_first) -> Tensor[]"
)
_LIBRARY.impl("recurrent", _run, "CompositeExplicitAutograd")
torch.library.register_fake("trivet::recurrent", _stand_ins, lib=_LIBRARY)


class WholeRecurrences(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Within this, each such layer is one call of an operator whose shapes are given outright."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kind = _KIND_OF.get(function)
        is_packed = kind and not isinstance(args[3], bool)
        if not kind or is_packed:
            return function(*args, **(kwargs or {}))
        x, first, *rest = args
        states = list(first) if kind == "lstm" else [first]
        return tuple(torch.ops.trivet.recurrent(kind, x, states, *rest))
