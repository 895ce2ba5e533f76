"""`tvm.contrib.graph_executor`."""

import trivet
from trivet.tvm._advice import advise
from trivet.tvm._devices import Device, cpu
from trivet.tvm._graph_module import GraphModule
from trivet.tvm._library import Library

__all__ = ["GraphModule", "create"]
__getattr__ = advise(__name__)


def create(
    graph_json_str: str, libmod: Library, device: Device | None = None, *, ctx: Device | None = None
) -> GraphModule:
    if not isinstance(libmod, Library):
        raise trivet.InputError(f"expected the library of relay.build, not {type(libmod).__name__}")
    libmod.check_graph_json(graph_json_str)
    return GraphModule.of(libmod.model, libmod.recipe, device or ctx or cpu())
