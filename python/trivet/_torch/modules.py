"""A `torch.nn.Module` as a source."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any

import torch

from trivet._errors import InputError, ModelError
from trivet._torch.buffers import changed_buffers, with_buffers
from trivet._torch.capture import (
    Shapes,
    Tensors,
    checked_shapes,
    fitted,
    results,
    with_dims,
)
from trivet._torch.decompose import decomposed
from trivet._torch.program import Program
from trivet._torch.snapshots import Snapshot
from trivet._torch.state import Run, capture_stateless, check_scripts, untouched
from trivet._torch.trees import Arguments
from trivet._torch.writes import read_only


def from_module(module: Any, options: Mapping[str, Any]) -> Program:
    module = getattr(module, "_orig_mod", module)  # What `torch.compile` has wrapped.
    _check_ready(module)
    check_scripts(module)
    if options["example_inputs"] is None:
        raise InputError("a torch.nn.Module needs example_inputs: a tensor, a tuple or a dict")
    call = as_call(options["example_inputs"])
    arguments = Arguments(_positional_names(module, *call), *call)
    given = arguments.tensors()
    shapes = with_dims(checked_shapes(options["shapes"], list(given)), options["dims"])

    def run(tensors: Tensors) -> Tensors:
        args, kwargs = arguments.replaced(tensors)
        with Snapshot((args, kwargs)):  # Such as a cache, which the call would fill.
            return results(module(*args, **kwargs))

    try:
        return _capture(run, module, given, shapes, {})
    except ModelError:
        # Only now is the module called on real numbers, to see whether its buffers are the cause.
        if not (changed := _changed_buffers(run, module, fitted(given, shapes))):
            raise
    states = {name: module.get_buffer(name) for name in changed}
    pure = with_buffers(run, module, states)
    return _capture(pure, module, given | states, {**shapes, **changed}, states)


def _changed_buffers(run: Run, module: Any, examples: Tensors) -> Shapes:
    if not list(module.buffers()):
        return {}
    try:
        return changed_buffers(run, module, examples)
    except ModelError:
        raise
    except Exception:  # The export has failed too, and tells why.
        return {}


def _capture(run: Run, module: Any, examples: Tensors, shapes: Shapes, states: Tensors) -> Program:
    program = capture_stateless(run, module, fitted(examples, shapes), shapes)
    program.weights = {name: x for name, x in weights_of(module).items() if name not in states}
    program.states = states
    plain, program.exported = program.exported, decomposed(program.exported)
    differs = _Comparison(plain, run, module, examples, shapes)
    program.guards = _guards_against_ones(differs, shapes)
    sizes = [(name, size) for name in states for size in shapes[name] if isinstance(size, str)]
    starts_empty = {size: 0 for name, size in sizes if states[name].numel() == 0}
    if starts_empty and differs(starts_empty):
        raise ModelError(
            f'the module does something else while "{sizes[0][0]}" is empty, and PyTorch exports '
            "only one of the two ways"
        )
    return program


def weights_of(module: Any) -> Tensors:
    return {
        **dict(module.named_parameters(remove_duplicate=False)),
        **dict(module.named_buffers(remove_duplicate=False)),
    }


def as_call(examples: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The positional and the keyword arguments that `example_inputs` stands for."""
    if isinstance(examples, Mapping):
        return (), dict(examples)
    if not isinstance(examples, tuple | list | torch.Tensor):
        kind = type(examples).__name__
        raise InputError(f"example_inputs should be a tensor, a tuple or a dict, not {kind}")
    return (examples,) if isinstance(examples, torch.Tensor) else tuple(examples), {}


def _positional_names(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[str]:
    try:
        signature = inspect.signature(module.forward)
        signature.bind(*args, **kwargs)
    except TypeError as error:
        raise InputError(f"example_inputs do not fit the module's forward: {error}") from error
    bound = signature.bind_partial(*range(len(args))).arguments
    return [
        each
        for name, x in bound.items()
        for each in ([f"{name}_{i}" for i in range(len(x))] if isinstance(x, tuple) else [name])
    ]


def _check_ready(module: Any) -> None:
    for name, part in module.named_modules():
        if getattr(part, "training", False):
            which = f'the submodule "{name}"' if name else "the module"
            raise ModelError(
                f"{which} is in training mode, and Trivet compiles for inference: call eval() first"
            )
    for name, weight in weights_of(module).items():
        if torch.nn.parameter.is_lazy(weight):
            raise ModelError(
                f'the weight "{name}" is lazy, and has no values: call the module once'
            )


class _Comparison:
    """Whether an export differs from its module, where some named sizes have certain values."""

    def __init__(
        self, exported: Any, run: Run, module: Any, examples: Tensors, shapes: Shapes
    ) -> None:
        self._graph = functools.cache(exported.module)
        self._run = run
        self._module = module
        self._fitted = functools.partial(fitted, examples, shapes)

    def __call__(self, sizes: Mapping[str, int]) -> bool:
        tensors, graph = self._fitted(sizes), self._graph()
        try:
            with torch.no_grad(), untouched(self._module) as before, read_only(before):
                expected = list(self._run(_copies(tensors)).values())
                found = graph(list(_copies(tensors).values()))
            torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-5, equal_nan=True)
        except Exception:  # Whatever stops either, the export is not shown to hold there.
            return True
        return False


def _guards_against_ones(differs: _Comparison, shapes: Shapes) -> list[str]:
    """Export decides `if size == 1` by its example, and leaves no guard. So that case is tried."""
    places = {
        size: f"L['{name}'].size()[{axis}]"
        for name, shape in shapes.items()
        for axis, size in enumerate(shape)
        if isinstance(size, str)
    }
    unsafe = [size for size in places if differs({size: 1})]
    guards = [f"{places[size]} != 1" for size in unsafe]
    others = [size for size in places if size not in unsafe]
    if len(others) > 1 and differs(dict.fromkeys(others, 1)):
        guards.append(" or ".join(f"{places[size]} != 1" for size in others))
    return guards


def _copies(tensors: Tensors) -> Tensors:
    return {name: x.clone() for name, x in tensors.items()}
