"""Names for the leaves of nested inputs and outputs."""

from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from trivet._errors import InputError


def children(spec: Any) -> list[Any]:
    return list(spec.children() if hasattr(spec, "children") else spec.children_specs)


def leaf_names(spec: Any, name: str) -> list[str]:
    """Such as `name.key` and `name_0`, for the leaves of the tree that `spec` describes."""
    if spec.is_leaf():
        return [name]
    keys = _keys(spec)
    return [
        leaf
        for position, child in enumerate(children(spec))
        for leaf in leaf_names(
            child, f"{name}.{keys[position]}".lstrip(".") if keys else f"{name}_{position}"
        )
    ]


def output_names(spec: Any) -> list[str]:
    """A result that has keys or fields goes by those alone."""
    return distinct(leaf_names(spec, "" if not spec.is_leaf() and _keys(spec) else "output"))


def distinct(names: list[str]) -> list[str]:
    """A name that comes again gets underscores."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "_"
        taken[name] = None
    return list(taken)


def _keys(spec: Any) -> list[Any]:
    """Of a dict, a named tuple or a data class."""
    keys = getattr(spec.context, "_fields", spec.context)
    if isinstance(keys, list) and keys and isinstance(keys[0], list):
        keys = keys[0]  # A data class lists its fields, and then those that are None.
    return list(keys) if isinstance(keys, list | tuple) and len(keys) == spec.num_children else []


class Arguments:
    """The arguments of a call, as leaves by name."""

    def __init__(self, names: list[str], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """`names` are those of `args`."""
        leaves, self._spec = pytree.tree_flatten((args, kwargs))
        self._leaves = dict(zip(argument_names(self._spec, [*names, *kwargs]), leaves, strict=True))

    def tensors(self) -> dict[str, Any]:
        """The inputs. Any other leaf is a setting, which the model keeps."""
        for name, x in self._leaves.items():
            if isinstance(x, np.ndarray):
                raise InputError(f'example_inputs has an ndarray for "{name}": give a tensor')
        return {name: x for name, x in self._leaves.items() if isinstance(x, torch.Tensor)}

    def replaced(self, leaves: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        args, kwargs = pytree.tree_unflatten(list((self._leaves | leaves).values()), self._spec)
        return args, kwargs


def argument_names(spec: Any, names: list[str]) -> list[str]:
    """For the leaves of `(args, kwargs)`, given the names of all those arguments."""
    arguments = [argument for group in children(spec) for argument in children(group)]
    pairs = zip(arguments, names, strict=True)
    return distinct([leaf for argument, name in pairs for leaf in leaf_names(argument, name)])
