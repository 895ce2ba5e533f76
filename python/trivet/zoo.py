"""The built-in networks, whose weights are seeded random numbers."""

from trivet import _core
from trivet._compile import ZooNetwork, compile_options

__all__ = ["get", "names"]


def names() -> list[str]:
    """What `get` takes, and what may follow "zoo:"."""
    return _core.zoo_names()


def get(name: str, **options: str | int) -> ZooNetwork:
    """A source for `trivet.compile` and `trivet.verify`. `options` are its `model_options`."""
    network = ZooNetwork(name, options)
    _core.check_source(f"zoo:{name}", compile_options(network))
    return network
