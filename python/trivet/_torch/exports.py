"""A `torch.export.ExportedProgram` as a source."""

import json
import re
import zipfile
from typing import Any, BinaryIO

import torch

from trivet._torch.program import Program
from trivet._torch.trees import argument_names, children, output_names

_GRAPH_FILES = "models/model.json", "serialized_exported_program.json"


def from_export(exported: Any) -> Program:
    positional, keywords = children(exported.call_spec.in_spec)
    signature = exported.module_call_graph[0].signature
    names = getattr(signature, "forward_arg_names", None) or [
        f"input_{position}" for position in range(positional.num_children)
    ]
    inputs = argument_names(
        exported.call_spec.in_spec, [*names[: positional.num_children], *keywords.context]
    )
    return Program(
        exported,
        inputs,
        output_names(exported.call_spec.out_spec),
        {**exported.state_dict, **dict(exported.named_buffers())},
        shapes=_size_names(exported, inputs),
        guards=list(getattr(exported, "_guards_code", ())),
        pinned=_free_sizes(exported) if _may_lack_guards(exported) else (),
    )


def load_export(file: BinaryIO) -> Any:
    """PyTorch's loader gives a file that was saved without its guards an empty list of them."""
    exported = torch.export.load(file)
    with zipfile.ZipFile(file) as archive:
        graphs = [name for name in archive.namelist() if name.endswith(_GRAPH_FILES)]
        has_guards = any("guards_code" in json.loads(archive.read(name)) for name in graphs)
    exported.was_saved_with_guards = has_guards and hasattr(exported, "_guards_code")
    return exported


def _may_lack_guards(exported: Any) -> bool:
    """Once the user has loaded it, a program that lost them looks like one that had none."""
    was_never_saved = getattr(shape_environment(exported), "var_to_sources", None)
    has_some = getattr(exported, "_guards_code", None)
    if was_never_saved or has_some or getattr(exported, "was_saved_with_guards", False):
        return False
    # Export allows no guard on a lone `Dim` with a name. Only such a one can start below 2.
    symbols = {x for size in _free_sizes(exported) for x in size.node.expr.free_symbols}
    ranges = [exported.range_constraints.get(symbol) for symbol in symbols]
    return len(ranges) != 1 or ranges[0] is None or bool(ranges[0].lower >= 2)


def size_at(text: str) -> list[tuple[str, str, int]]:
    """Each `L['x'][0].size()[1]` in a guard: that text, the input's `plain_name`, and the axis."""
    found = re.finditer(r"L((?:\[[^\]]+\]|\.\w+)+?)\.size\(\)\[(\d+)\]", text)
    return [(match[0], plain_name(match[1]), int(match[2])) for match in found]


def plain_name(name: str) -> str:
    """The same for an input's name and for the way in which PyTorch refers to it."""
    return "_".join(re.findall(r"[^\W_]+", name))


def user_examples(exported: Any) -> list[Any]:
    """PyTorch's stand-ins for the inputs that are no weights."""
    nodes = [node for node in exported.graph.nodes if node.op == "placeholder"]
    pairs = zip(nodes, exported.graph_signature.input_specs, strict=True)
    return [node.meta.get("val") for node, spec in pairs if spec.kind.name == "USER_INPUT"]


def _free_sizes(exported: Any) -> list[Any]:
    sizes = (size for x in user_examples(exported) for size in getattr(x, "shape", [x]))
    return [size for size in sizes if isinstance(size, torch.SymInt)]


def shape_environment(exported: Any) -> Any:
    """Where PyTorch keeps what it knows of the symbols, if there are any."""
    return next((size.node.shape_env for size in _free_sizes(exported)), None)


def _size_names(exported: Any, inputs: list[str]) -> dict[str, list[int | str]]:
    """The names of the user's `Dim`s, which a saved program has lost. Others are empty."""
    sources = getattr(shape_environment(exported), "source_name_to_debug_name", {})
    names = {
        (owner, axis): name
        for source, name in sources.items()
        for _, owner, axis in size_at(source)
        if name.isidentifier()
    }
    return {
        name: [
            size if isinstance(size, int) else names.get((plain_name(name), axis), "")
            for axis, size in enumerate(x.shape)
        ]
        for name, x in zip(inputs, user_examples(exported), strict=True)
        if hasattr(x, "shape")
    }
