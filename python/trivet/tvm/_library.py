"""What `relay.build` makes, and `load_module` opens again."""

import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import trivet
from trivet._options import StrPath
from trivet.tvm._advice import Advising
from trivet.tvm._devices import Device, cpu
from trivet.tvm._graph_module import GraphModule
from trivet.tvm._module import Params, Recipe
from trivet.tvm.nd import NDArray

_REBUILD = "build the model again with trivet.tvm.relay.build"


class Library(Advising):
    """A compiled model. One that was loaded has no `recipe`, and cannot be built again."""

    def __init__(self, model: trivet.Model, recipe: Recipe | None = None) -> None:
        self.model = model
        self.recipe = recipe

    def export_library(self, file_name: StrPath, *compiler: Any, **flags: Any) -> None:
        """Writes the artifact without its constants, which go in the `.params` file."""
        self.model.without_constants().save(file_name)

    def get_graph_json(self) -> str:
        """The program lies in the artifact. This only tells which one it belongs to."""
        ports = {
            kind: [{"name": x.name, "dtype": x.dtype.name, "shape": x.shape} for x in tensors]
            for kind, tensors in (("inputs", self.model.inputs), ("outputs", self.model.outputs))
        }
        return json.dumps({"format": "trivet", **ports}, indent=2)

    def check_graph_json(self, text: str | bytes) -> None:
        try:
            graph = json.loads(text)
        except (TypeError, ValueError) as error:
            raise trivet.ModelError(f"the graph is not JSON: {error}") from None
        if not isinstance(graph, dict) or graph.get("format") != "trivet":
            raise trivet.ModelError(f"the graph's JSON is not Trivet's: {_REBUILD}")
        if graph != json.loads(self.get_graph_json()):
            raise trivet.ModelError(f"the graph's JSON is for another library than {self.model}")

    def __getitem__(self, name: str) -> Callable[[Device], GraphModule]:
        if name != "default":
            raise trivet.InputError(f'the only module in a library is "default", not "{name}"')
        return lambda device: GraphModule.of(self.model, self.recipe, device)


class Factory(Library):
    """The result of `relay.build`. It unpacks to the graph's JSON, the library and the params."""

    def export_library(self, file_name: StrPath, *compiler: Any, **flags: Any) -> None:
        """Writes the whole artifact."""
        self.model.save(file_name)

    def get_lib(self) -> Library:
        return Library(self.model, self.recipe)

    def get_params(self) -> Params:
        return {name: NDArray(x, cpu()) for name, x in self.model.constants.items()}

    graph_json = property(Library.get_graph_json)
    lib = property(get_lib)
    params = property(get_params)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.get_graph_json(), self.get_lib(), self.get_params()))

    def __getitem__(self, key: str | int) -> Any:
        return super().__getitem__(key) if isinstance(key, str) else tuple(self)[key]


def load_module(path: StrPath, fmt: str = "") -> Library:
    """Opens what `export_library` or `trivet.Model.save` wrote."""
    with Path(path).open("rb") as file:
        if file.read(4) == b"\x7fELF":
            raise trivet.ModelError(
                f'"{os.fspath(path)}" is a library that TVM or a C compiler made: {_REBUILD}'
            )
    return Library(trivet.load(path))
