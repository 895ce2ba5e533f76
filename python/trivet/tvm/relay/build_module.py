"""`tvm.relay.build_module`."""

from collections.abc import Mapping
from typing import Any

import trivet
from trivet.tvm._advice import advise
from trivet.tvm._devices import Device
from trivet.tvm._devices import device as device_for
from trivet.tvm._function import Function
from trivet.tvm._library import Factory
from trivet.tvm._module import IRModule, Recipe
from trivet.tvm.target import Target
from trivet.tvm.transform import PassContext

__getattr__ = advise(__name__)

build_config = PassContext


def build(
    mod: IRModule,
    target: str | Target | None = None,
    target_host: Any = None,
    params: Mapping[str, Any] | None = None,
    mod_name: str = "default",
) -> Factory:
    """The weights in `params` become constants, and the others stay inputs."""
    recipe = Recipe(mod, target, params)
    return Factory(recipe.compile(), recipe)


class Executor:
    def __init__(self, kind: str, recipe: Recipe, device: Device) -> None:
        self._executor = "vm" if kind == "vm" else "auto"
        self._recipe, self._device = recipe, device
        self._function: Function | None = None

    def evaluate(self, expr: Any = None) -> Function:
        """Compiles the first time only. The function takes the inputs, and then the weights."""
        if not self._function:
            self._function = Function(self._recipe.compile(executor=self._executor), self._device)
        return self._function


def create_executor(
    kind: str = "debug",
    mod: Any = None,
    device: Device | None = None,
    target: str | Target = "llvm",
    params: Mapping[str, Any] | None = None,
    *,
    ctx: Device | None = None,
) -> Executor:
    if kind not in ("graph", "vm", "debug", "aot"):
        raise trivet.InputError(f'the executor should be "graph" or "vm", not "{kind}"')
    return Executor(kind, Recipe(mod, target, params), device or ctx or device_for(target))
