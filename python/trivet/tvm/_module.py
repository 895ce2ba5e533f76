"""A model before it is built, and how it gets compiled."""

from collections.abc import Mapping
from typing import Any

import trivet
from trivet.tvm._advice import Advising
from trivet.tvm._devices import cpu
from trivet.tvm._extras import Shape, skip_extras
from trivet.tvm.nd import NDArray, fitted, snapshot
from trivet.tvm.target import Target
from trivet.tvm.transform import PassContext

Params = dict[str, NDArray]


class IRModule(Advising):
    """A `trivet.Graph`. As in Relay, its `weights` are inputs until `params` binds them."""

    def __init__(self, graph: trivet.Graph, freeze_params: bool = False) -> None:
        self.graph = graph
        self.weights = [] if freeze_params else list(graph.params)

    def with_params(self) -> tuple["IRModule", Params]:
        """What a front end returns."""
        return self, {name: NDArray(self.graph.params[name], cpu()) for name in self.weights}

    def astext(self, show_meta_data: bool = True) -> str:
        """Trivet's text IR. It never has the elements of large weights."""
        return str(self.graph)

    def __getitem__(self, name: str) -> "IRModule":
        check_function(name)
        return self

    def __str__(self) -> str:
        return self.astext()


def check_function(name: str) -> None:
    if name != "main":
        raise trivet.InputError(f'the only function is "main", not "{name}"')


class Recipe:
    """All that a build depends on, so that it can be done later, or again."""

    def __init__(
        self, mod: IRModule, target: str | Target | None, params: Mapping[str, Any] | None
    ) -> None:
        if not isinstance(mod, IRModule):
            raise trivet.InputError(f"expected a module from relay.frontend, not {type(mod)}")
        self._mod = mod
        self._target = Target(target or Target.current() or "llvm").name
        self._options = PassContext.current().options()
        known = {*mod.graph.params, *mod.graph.params.settled, *mod.graph.inputs}
        skip_extras(params or {}, known, self.weight_shapes(), set())
        self._params = {name: snapshot(x) for name, x in (params or {}).items() if name in known}

    def weight_shapes(self) -> dict[str, Shape]:
        return {name: weight.shape for name, weight in self._mod.graph.params._weights.items()}

    def fitted(self, name: str, value: Any) -> Any:
        """`value`, as that weight of the source."""
        if name not in self._mod.graph.params:
            raise trivet.InputError(
                f'"{name}" shaped the model as it was imported, and cannot be set'
            )
        return fitted(f'"{name}"', value, self._mod.graph.params[name])

    def compile(self, changed: Mapping[str, Any] | None = None, **options: Any) -> trivet.Model:
        params = {**self._params, **(changed or {})}
        kept = [name for name in self._mod.weights if name not in params]
        options |= {"params": params, "keep_inputs": kept, **self._options}
        try:
            return trivet.compile(self._mod.graph, target=self._target, **options)
        except trivet.DeviceError:
            if self._target != "cuda":
                raise
        # Without a GPU to ask, the oldest one's code will run on any.
        return trivet.compile(self._mod.graph, target="cuda:sm_75", **options)
