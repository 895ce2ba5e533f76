"""Compares what traces compute, by value numbering: equal formulas get equal numbers."""

from collections.abc import Hashable
from typing import Any

import torch

from trivet._torch.program import Program

Numbers = dict[Hashable, int]


def first_difference(first: Program, second: Program) -> Any:
    """A node whose formula only one of them has, if there is any."""
    numbers: Numbers = {}
    ours, theirs = (_node_numbers(program, "", numbers) for program in (first, second))
    shared = set(ours.values()) & set(theirs.values())
    return next((node for node, number in (theirs | ours).items() if number not in shared), None)


def output_numbers(program: Program, call: str, numbers: Numbers) -> dict[str, Any]:
    """For the outputs whose names start with `call`."""
    known = _node_numbers(program, call, numbers)
    outputs = program.exported.graph.output_node().args[0]
    own = outputs[-len(program.outputs) :]  # New values of inputs come before them.
    return {
        name.removeprefix(call): {known[x]} if isinstance(x, torch.fx.Node) else x
        for name, x in zip(program.outputs, own, strict=False)
        if name.startswith(call)
    }


def _node_numbers(program: Program, call: str, numbers: Numbers) -> dict[Any, int]:
    """Inputs go by their names, less `call`."""
    exported, signature = program.exported, program.exported.graph_signature
    names = dict(zip(signature.user_inputs, program.inputs, strict=True))
    known: dict[Any, int] = {}

    def formula(node: Any) -> Hashable:
        if node.name in names:
            return names[node.name].removeprefix(call)
        if constant := signature.inputs_to_lifted_tensor_constants.get(node.name):
            x = exported.constants[constant].detach().cpu().contiguous()
            return x.dtype, x.shape, x.flatten().view(torch.uint8).numpy().tobytes()
        if node.op == "get_attr":
            return str(getattr(exported.graph_module, node.target).code)
        return node.target, repr(torch.fx.map_arg((node.args, node.kwargs), lambda x: {known[x]}))

    for node in exported.graph.nodes:
        known[node] = numbers.setdefault(formula(node), len(numbers))
    return known
