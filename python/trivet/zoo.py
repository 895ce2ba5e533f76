"""The built-in networks, whose weights are seeded random numbers."""

from trivet import _core
from trivet._compile import import_model
from trivet._graph import Graph

__all__ = ["get", "names"]


def names() -> list[str]:
    """What `get` takes, and what may follow "zoo:"."""
    return _core.zoo_names()


def get(name: str, **options: str | int) -> Graph:
    """The network's graph. `options` are its `model_options`."""
    return import_model(f"zoo:{name}", model_options=options)
