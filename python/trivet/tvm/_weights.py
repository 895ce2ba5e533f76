"""Changes to a built model's weights. They wait for the next run, so that many cost one."""

import re
from typing import Any

import numpy as np

import trivet
from trivet.tvm._devices import Device, placed
from trivet.tvm._module import Recipe
from trivet.tvm.nd import snapshot

_CONSTANT = re.compile(r"p\d+_[0-9a-f]{8}")  # As `Model.constants` names them.


class Weights:
    def __init__(self, model: trivet.Model, recipe: Recipe | None, device: Device) -> None:
        self._model = self._built = placed(model, device)
        self._recipe, self._device = recipe, device
        self._source_names = set(model.weight_names)
        self._sources: dict[str, Any] = {}  # Those that `_built` has in place of the recipe's.
        self._new_sources: dict[str, Any] = {}
        self._new_constants: dict[str, Any] = {}

    def set(self, name: str, value: Any) -> bool:
        """Returns whether `name` is that of a source's weight, or of a built constant."""
        if name in self._source_names:
            if not self._recipe:
                raise trivet.InputError(
                    f'"{name}" was folded into this library, which has no source to build from: '
                    "set the params that relay.build returned, or build the model again"
                )
            self._new_sources[name] = snapshot(value)
        elif _CONSTANT.fullmatch(name):
            self._new_constants[name] = snapshot(value)
        else:
            return False
        return True

    def model(self) -> trivet.Model:
        """With all changes so far. Those that are refused raise their error once, and are gone."""
        if self._new_constants:
            constants, self._new_constants = self._new_constants, {}
            self._model = self._model.with_constants(constants)
        if self._new_sources and self._recipe:
            sources, self._new_sources = self._sources | self._new_sources, {}
            self._check_constants_are_as_built()
            self._model = self._built = placed(self._recipe.compile(sources), self._device)
            self._sources = sources
        return self._model

    def _check_constants_are_as_built(self) -> None:
        built = self._built.constants
        for name, now in self._model.constants.items():
            if not np.may_share_memory(now, built[name]) and now.tobytes() != built[name].tobytes():
                raise trivet.InputError(
                    "setting a weight of the source builds the model again, which would lose the "
                    f'new value of "{name}": set either such weights or built params'
                )
