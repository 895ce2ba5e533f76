"""What the arguments of one of Dynamo's graphs are to Trivet."""

import operator
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch.nn import functional as F  # noqa: N812

from trivet._torch.capture import Tensors
from trivet._torch.sizes import formula

_ARITHMETIC = operator.add, operator.sub, operator.mul, operator.truediv
_LOOKUPS = (
    *(F.embedding, F.embedding_bag, torch.embedding),
    *(operator.getitem, torch.index_select, "index_select"),
)
_LARGE_BYTES = 1 << 18  # Reading less takes no longer than passing one more input.


def example_of(node: Any) -> Any:
    return node.meta.get("example_value") if isinstance(node, torch.fx.Node) else node


class Signature:
    """Sorts the arguments, by position, into kinds.

    Attributes:
        weights: the parameters and buffers that are packed, and so frozen.
        settings: Python's floats, where the graph needs their values. They are frozen too.
        inputs: the other tensors.
        sizes: the integers that are an input's size, with that input's position and the axis.
        integers: the other integers.
    """

    def __init__(self, nodes: Sequence[Any], arguments: Sequence[Any], freeze: bool | None) -> None:
        self.names = [node.name for node in nodes]
        self.weights: list[int] = []
        self.settings: list[int] = []
        self.inputs: list[int] = []
        self.shapes: dict[str, list[int | str]] = {}
        symbols: dict[Any, tuple[int, int]] = {}
        for i, (node, x) in enumerate(zip(nodes, arguments, strict=True)):
            if not isinstance(x, torch.Tensor):
                continue
            shape = [formula(size) for size in example_of(node).shape]
            is_static = all(isinstance(n, int) or n.is_number for n in shape)
            if _is_setting(node, x):
                self.settings.append(i)
            elif is_static and _is_weight(node, x) and _is_packed(node, x, freeze):
                self.weights.append(i)
            else:
                self.inputs.append(i)
                self.shapes[node.name] = [n if isinstance(n, int) else "" for n in shape]
                symbols |= {size: (i, axis) for axis, size in enumerate(shape)}
        numbers = {
            i: formula(example_of(node))
            for i, node in enumerate(nodes)
            if isinstance(example_of(node), torch.SymInt | int) and node.users
        }
        self.sizes = {i: symbols[number] for i, number in numbers.items() if number in symbols}
        self.integers = [i for i in numbers if i not in self.sizes]
        self.shapes |= {self.names[i]: ["", "", 0] for i in self.integers}

    def frozen(self, arguments: Sequence[Any]) -> Tensors:
        return {self.names[i]: arguments[i] for i in self.weights}

    def thaw(self, names: Collection[str]) -> bool:
        """Makes inputs of the weights among `names`. Says whether there were any."""
        thawed = [i for i in self.weights if self.names[i] in names]
        self.inputs += thawed
        self.weights = [i for i in self.weights if i not in thawed]
        return bool(thawed)

    def tensors(self, arguments: Sequence[Any], device: Any) -> Tensors:
        """What a run is given.

        An integer travels as the difference of an empty tensor's sizes, so that it is known before
        any data is read. Those are at least 2, since export takes a size of 0 or 1 for fixed.
        """
        tensors = {self.names[i]: arguments[i] for i in self.inputs}
        for i in self.integers:
            sizes = max(arguments[i], 0) + 2, max(-arguments[i], 0) + 2, 0
            tensors[self.names[i]] = torch.empty(sizes, device=device)
        # A model gives tensors only if it gets one.
        return tensors or {"nothing": torch.empty(0, device=device)}

    def arguments(self, tensors: Tensors, settings: Sequence[float]) -> list[Any]:
        """The opposite of `tensors`, where those include the weights."""
        arguments = [tensors.get(name) for name in self.names]
        for i, (owner, axis) in self.sizes.items():
            arguments[i] = tensors[self.names[owner]].shape[axis]
        for i in self.integers:
            arguments[i] = operator.sub(*tensors[self.names[i]].shape[:2])
        for i, value in zip(self.settings, settings, strict=True):
            arguments[i] = value
        return arguments


def _is_weight(node: Any, x: Any) -> bool:
    return isinstance(x, torch.nn.Parameter) or "_buffers_" in node.name or node.op == "get_attr"


def _is_packed(node: Any, x: Any, freeze: bool | None) -> bool:
    """Unless it goes by its version, a packed weight is read whole before each run.

    On the CPU that costs less than what packing saves, but for a table of which a run reads only
    some rows. On a GPU it would make the host wait.
    """
    if freeze is False:
        return False
    if freeze and not x.is_inference():
        return True
    is_table = x.nbytes >= _LARGE_BYTES and all(user.target in _LOOKUPS for user in node.users)
    return bool(x.is_cpu and not is_table)


def _is_setting(node: Any, x: Any) -> bool:
    """Dynamo wraps a float in a tensor. Arithmetic can take that, but an epsilon is a number."""
    is_float = x.ndim == 0 and x.dtype == torch.float64 and x.is_cpu
    if not is_float or not all(user.target == "item" for user in node.users):
        return False
    return not all(
        reader.target in _ARITHMETIC and isinstance(example_of(reader), torch.Tensor)
        for user in node.users
        for reader in user.users
    )
