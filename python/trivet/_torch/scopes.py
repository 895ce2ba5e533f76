"""Keeps the names of modules while a graph that has lost the modules is exported."""

from collections.abc import Callable, Iterable
from typing import Any

import torch


class _Scope(torch.nn.Module):  # type: ignore[misc]
    def forward(self, work: Callable[[], Any]) -> Any:
        return work()


class Scopes(torch.nn.ModuleList):  # type: ignore[misc]
    """An empty module for each name. Export notes in which one each operator is called."""

    def __init__(self, names: Iterable[str]) -> None:
        positions = {name: position for position, name in enumerate(dict.fromkeys(names))}
        super().__init__(_Scope() for _ in positions)
        self.positions = positions

    @property
    def names(self) -> dict[str, str]:
        """By the modules' own."""
        return {str(position): name for name, position in self.positions.items()}

    def call(self, name: str, work: Callable[[], Any]) -> Any:
        return self[self.positions[name]](work)
