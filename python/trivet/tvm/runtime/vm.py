"""`tvm.runtime.vm`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import trivet
from trivet.tvm._advice import Advising, advise
from trivet.tvm._devices import Device
from trivet.tvm._function import Function
from trivet.tvm._module import check_function
from trivet.tvm._timing import Timed

__getattr__ = advise(__name__)


@dataclass(frozen=True)
class Executable(Advising):
    """What `relay.vm.compile` returns."""

    model: trivet.Model


class VirtualMachine(Timed):
    _timed_function = "invoke"

    def __init__(
        self, exe: Executable, device: Device | None = None, *, ctx: Device | None = None
    ) -> None:
        self._model = exe.model
        self._function: Function | None = None
        self._inputs: dict[str, Any] = {}
        if where := device or ctx:
            self.init(where)

    @property
    def module(self) -> "VirtualMachine":
        return self

    mod = module

    def init(self, ctx: Device) -> None:
        self._function = Function(self._model, ctx)

    def set_input(self, func_name: str, *args: Any, **kwargs: Any) -> None:
        """For the calls that give none."""
        given = self._find(func_name).bind(args, kwargs)
        self._inputs = {name: elements.copy() for name, elements in given.items()}

    def invoke(self, func_name: str, *args: Any, **kwargs: Any) -> Any:
        if args or kwargs:
            self.set_input(func_name, *args, **kwargs)
        return self._find(func_name)(**self._inputs)

    def run(self, *args: Any, **kwargs: Any) -> Any:
        return self.invoke("main", *args, **kwargs)

    def _call_once(self, *args: Any) -> tuple[trivet.Model, Mapping[str, Any]]:
        self.invoke(*args)
        return self._find("main").model, self._inputs

    def _find(self, name: str) -> Function:
        check_function(name)
        if not self._function:
            raise trivet.InputError("the VM has no device yet: call init first")
        return self._function
