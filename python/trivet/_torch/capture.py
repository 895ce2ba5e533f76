"""Exports a function of tensors, with the sizes that the user wants fixed or free."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from trivet._errors import InputError
from trivet._torch.program import Program, blaming
from trivet._torch.recurrences import WholeRecurrences
from trivet._torch.trees import output_names

Shapes = Mapping[str, Sequence[int | str]]
Tensors = dict[str, Any]
_RESULTS = torch.Tensor, torch.SymInt, torch.SymFloat, torch.SymBool, int, float


def capture(
    function: Callable[[Tensors], Any], module: Any, examples: Tensors, shapes: Shapes
) -> Program:
    """`function` takes a dict like `examples`, and may call `module`. Named sizes are left free."""
    outputs: list[str] = []

    def flat(tensors: list[Any]) -> list[Any]:
        with WholeRecurrences():
            found = results(function(dict(zip(examples, tensors, strict=True))))
        outputs[:] = found
        return list(found.values())

    free = [
        {
            axis: torch.export.Dim.AUTO
            for axis, n in enumerate(shapes.get(name, ()))
            if isinstance(n, str)
        }
        for name in examples
    ]
    # Export would take a tensor that is given twice for one input.
    tensors = [x.detach() for x in examples.values()]
    with blaming("export the model"), torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        exported = torch.export.export(
            _Holder(flat, module),
            (tensors,),
            dynamic_shapes=(free,) if any(free) else None,
            strict=False,
        )
    return Program(exported, list(examples), outputs, {}, "module.", shapes=shapes)


class _Holder(torch.nn.Module):  # type: ignore[misc]
    """Export finds weights, and the names of layers, only in the module that it is given."""

    def __init__(self, function: Callable[[list[Any]], list[Any]], module: Any) -> None:
        super().__init__()
        self.function = function
        self.module = module

    def forward(self, tensors: list[Any]) -> list[Any]:
        return self.function(tensors)


def results(returned: Any) -> Tensors:
    """The tensors and numbers in what a model returned, by name."""
    leaves, spec = pytree.tree_flatten(returned)
    pairs = zip(output_names(spec), leaves, strict=True)
    return {name: leaf for name, leaf in pairs if isinstance(leaf, _RESULTS)}


def checked_shapes(shapes: Any, names: Sequence[str]) -> Shapes:
    if shapes is None:
        return {}
    if not isinstance(shapes, Mapping):
        raise InputError(f"shapes should be a dict, not {type(shapes).__name__}")
    for name, shape in shapes.items():
        if name not in names:
            listed = ", ".join(f'"{name}"' for name in names)
            raise InputError(f'shapes names "{name}", which is not among the inputs: {listed}')
        is_list = isinstance(shape, Sequence) and not isinstance(shape, str)
        if not is_list or not all(n if isinstance(n, str) else _is_count(n) for n in shape):
            raise InputError(f'the shape of "{name}" should be counts and names, not {shape!r}')
    return shapes


def _is_count(size: Any) -> bool:
    return hasattr(size, "__index__") and bool(size >= 0)


def with_dims(shapes: Shapes, dims: Any) -> Shapes:
    """The sizes that `dims` fixes need not be free in the export."""
    fixed = {k: n for k, n in dims.items() if _is_count(n)} if isinstance(dims, Mapping) else {}
    return {name: [fixed.get(size, size) for size in shape] for name, shape in shapes.items()}


def fitted(examples: Tensors, shapes: Shapes, sizes: Mapping[str, int] | None = None) -> Tensors:
    """The examples, cut or repeated to `shapes`. `sizes` has values for some named sizes.

    Any other is at least 2, since export takes a size of 0 or 1 for fixed.
    """
    values = dict(sizes or {})
    result = dict(examples)
    for name, shape in shapes.items():
        x = examples[name]
        if len(shape) != x.ndim:
            raise InputError(f'shapes gives "{name}" the shape {shape}, but its rank is {x.ndim}')
        for axis, size in enumerate(shape):
            if isinstance(size, str):
                size = values.setdefault(size, max(x.shape[axis], 2))
            x = _resized(x, axis, size)
        result[name] = x.contiguous()
    return result


def _resized(x: Any, axis: int, size: int) -> Any:
    if x.shape[axis] == 0:
        return x.new_zeros([*x.shape[:axis], size, *x.shape[axis + 1 :]])
    return x.index_select(axis, torch.arange(size, device=x.device) % x.shape[axis])
