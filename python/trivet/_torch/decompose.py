"""Brings an export down to the operators that have rules, with nothing done in place."""

import collections
import functools
import operator
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch

from trivet._errors import ModelError
from trivet._torch.program import blaming
from trivet._torch.rules.table import Rule, find_rule

SYMBOLIC = torch.SymInt, torch.SymBool, torch.SymFloat


def decomposed(exported: Any) -> Any:
    """Most networks need nothing done, which spares them a second tracing."""
    if not any(_unsupported(exported)):
        return exported
    with blaming("decompose the model's operators"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return exported.run_decompositions(dict(_decompositions()))


def check_supported(exported: Any, name_of: Callable[[Any], str]) -> None:
    """`name_of` gives a node's name."""
    users = collections.defaultdict(list)
    for node in _unsupported(exported):
        users[str(node.target)].append(name_of(node))
    lines = [
        f'\n  {target}: node "{names[0]}"' + (f" and {len(names) - 1} more" if names[1:] else "")
        for target, names in users.items()
    ]
    if lines:
        raise ModelError(f"the model has operators that are not supported:{''.join(lines)}")


def rule_for(node: Any) -> Rule | None:
    """An operator in place counts as the plain one where nothing else can see the change."""
    plain = _plain_form(node)
    if plain is None or find_rule(node.target):
        return find_rule(node.target)
    changed = node.args[0]
    while _has_one_reader(changed) and _plain_form(changed):
        changed = changed.args[0]
    maker = find_rule(changed.target) if changed.op == "call_function" else None
    return find_rule(plain) if _has_one_reader(changed) and maker and maker.computes else None


def _plain_form(node: Any) -> str | None:
    """Such as "aten.add.Tensor" for `aten.add_.Tensor`."""
    name = str(node.target)
    is_in_place = node.op == "call_function" and "_." in name and "__." not in name
    return name.replace("_.", ".") if is_in_place else None


def _has_one_reader(node: Any) -> bool:
    return sum(not str(user.target).startswith("aten.sym_") for user in node.users) == 1


def _unsupported(exported: Any) -> Iterator[Any]:
    for module in exported.graph_module.modules():
        for node in module.graph.nodes:
            is_own = node.target in (operator.getitem, torch.ops.higher_order.cond)
            is_number = isinstance(node.meta.get("val"), (*SYMBOLIC, int, float))
            if node.op == "call_function" and not (is_own or is_number or rule_for(node)):
                yield node


@functools.cache
def _decompositions() -> dict[Any, Any]:
    """PyTorch's own to the core operators, but for those that have a rule."""
    every = torch.export.default_decompositions()
    return {op: function for op, function in every.items() if not find_rule(op)}
