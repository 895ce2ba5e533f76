"""Changes to a built model's weights. They wait for the next run, so that many cost one."""

import re
from typing import Any

import numpy as np

import trivet
from trivet.tvm._devices import Device, placed
from trivet.tvm._extras import Shape
from trivet.tvm._module import Recipe
from trivet.tvm.nd import fitted, snapshot

_CONSTANT = re.compile(r"p\d+_[0-9a-f]{8}")  # As `Model.constants` names them.


class Weights:
    def __init__(self, model: trivet.Model, recipe: Recipe | None, device: Device) -> None:
        self._adopt(placed(model, device))
        self._built = self._constants
        self._recipe, self._device = recipe, device
        self._source_names = set(model.weight_names)
        self._sources: dict[str, Any] = {}  # In place of the recipe's.
        self._is_stale = False
        self._new_constants: dict[str, Any] = {}

    def has(self, name: str) -> bool:
        """Whether `name` is that of a source's weight, or of a built constant."""
        return name in self._source_names or bool(_CONSTANT.fullmatch(name))

    def shapes(self) -> dict[str, Shape | None]:
        """A saved library has only the names of its source's weights."""
        built = {name: constant.shape for name, constant in self._constants.items()}
        sources = (
            self._recipe.weight_shapes() if self._recipe else dict.fromkeys(self._source_names)
        )
        return {**built, **sources}

    def set(self, name: str, value: Any) -> None:
        (self._set_source if name in self._source_names else self._set_constant)(name, value)

    def model(self) -> trivet.Model:
        """With all changes so far. Only one kind is ever pending, so they keep their order."""
        if self._new_constants:
            constants, self._new_constants = self._new_constants, {}
            self._adopt(self._model.with_constants(constants))
        if self._is_stale and self._recipe:
            self._adopt(placed(self._recipe.compile(self._sources), self._device))
            self._built, self._is_stale = self._constants, False
        return self._model

    def _adopt(self, model: trivet.Model) -> None:
        self._model, self._constants = model, model.constants

    def _set_source(self, name: str, value: Any) -> None:
        if not self._recipe:
            raise trivet.InputError(
                f'"{name}" was folded into this library, which has no source to build from: '
                "set the params that relay.build returned, or build the model again"
            )
        if not self._is_stale:
            self.model()
            self._check_constants_are_as_built()
        self._sources[name], self._is_stale = self._recipe.fitted(name, value), True

    def _set_constant(self, name: str, value: Any) -> None:
        if self._is_stale:
            self.model()
        if name in self._constants:
            self._new_constants[name] = fitted(f'"{name}"', value, self._constants[name])
        elif self._constants:
            self._model.with_constants({name: value})  # It says why that is none of them.
        else:  # A library that was saved without them checks all at once.
            self._new_constants[name] = snapshot(value)

    def _check_constants_are_as_built(self) -> None:
        for name, now in self._constants.items():
            built = self._built[name]
            if not np.may_share_memory(now, built) and now.tobytes() != built.tobytes():
                raise trivet.InputError(
                    "setting a weight of the source builds the model again, which would lose the "
                    f'new value of "{name}": set either such weights or built params'
                )
