"""Which devices this machine has."""

from trivet._compile import compile
from trivet._errors import DeviceError
from trivet._graph import Graph


def is_usable(device: str) -> bool:
    """Whether a model can be compiled for "cpu" or such as "cuda:0", and run there."""
    graph = Graph()
    graph.output("y", -graph.input("x", [1]))
    try:
        compile(graph, target=device.partition(":")[0], device=device)([0.0])
    except DeviceError:
        return False
    return True
