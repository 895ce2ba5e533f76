"""`tvm.relay.vm`."""

from collections.abc import Mapping
from typing import Any

from trivet.tvm._advice import advise
from trivet.tvm._module import IRModule, Recipe
from trivet.tvm.runtime.vm import Executable
from trivet.tvm.target import Target

__getattr__ = advise(__name__)


def compile(
    mod: IRModule,
    target: str | Target | None = None,
    target_host: Any = None,
    params: Mapping[str, Any] | None = None,
) -> Executable:
    return Executable(Recipe(mod, target, params).compile(executor="vm"))
