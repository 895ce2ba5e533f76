"""Reads any of PyTorch's kinds of sources."""

import warnings
from collections.abc import Mapping
from typing import Any, BinaryIO

import torch

from trivet._errors import InputError, ModelError
from trivet._graph import Graph
from trivet._torch.buffers import is_shared
from trivet._torch.convert import Conversion, first_names
from trivet._torch.decompose import decomposed
from trivet._torch.exports import from_export, load_export
from trivet._torch.modules import from_module
from trivet._torch.program import Program, blaming, next_name
from trivet._torch.script import from_script
from trivet._torch.writes import changed_in_place


def load(file: BinaryIO, is_script: bool) -> Any:
    """An exported program, or a TorchScript module. Either may run code as it is loaded."""
    with blaming("load the file"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        file.seek(0)
        if not is_script:
            return load_export(file)
        # From PyTorch 2.16 on, this is the only name that it has.
        return torch.jit._serialization.load(file, map_location="cpu", _restore_shapes=True)


def read(source: Any, options: dict[str, Any]) -> Graph:
    """Its graph. In `options`, a tied weight gets the name under which it is stored."""
    if options["model_options"]:
        raise InputError("a PyTorch model takes no model_options")
    program = _program(source, options)
    if not program.states:
        _find_states(program)
    conversion = Conversion(program)
    if others := [name for name in conversion.changed if name not in program.states]:
        raise changed_in_place(others)
    _add_states(program, conversion, options)
    if not conversion.graph.outputs:
        raise ModelError("the model returns no tensor")
    first = first_names(program.weights)
    if isinstance(options["params"], Mapping):
        options["params"] = {first.get(name, name): x for name, x in options["params"].items()}
    if isinstance(options["keep_inputs"], list | tuple):
        options["keep_inputs"] = [first.get(name, name) for name in options["keep_inputs"]]
    return conversion.graph


def _find_states(program: Program) -> None:
    """The buffers that an export changes by itself, unless another weight shares their memory."""
    program.exported = decomposed(program.exported)
    for target in program.exported.graph_signature.buffers_to_mutate.values():
        name = target.removeprefix(program.prefix)
        x = program.weights.get(name)
        if x is not None and not is_shared(x, list(program.weights.values())):
            program.states[name] = program.weights.pop(name)


def _add_states(program: Program, conversion: Conversion, options: dict[str, Any]) -> None:
    graph = conversion.graph
    for name, first in program.states.items():
        if next_name(name) not in graph.outputs:
            graph.output(next_name(name), conversion.changed[name])
        if isinstance(given := options["state"] or {}, Mapping):
            options["state"] = {name: next_name(name), **given}
        # Zeros of a fixed shape need no room in the artifact.
        is_needed = bool(first.any()) or graph.inputs[name].shape != tuple(first.shape)
        if is_needed and isinstance(options["params"], Mapping):
            options["params"] = {name: first.detach(), **options["params"]}


def _program(source: Any, options: Mapping[str, Any]) -> Program:
    if isinstance(source, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        return from_script(source, options)
    if isinstance(source, torch.nn.Module):
        return from_module(source, options)
    if options["example_inputs"] is not None:
        raise InputError("an exported program has its inputs already, and takes no example_inputs")
    return from_export(source)
