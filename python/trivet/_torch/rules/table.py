"""What a rule is, and what it is told.

A rule gets a `Call` and then the operator's arguments, as its schema lists them. Tensors are
`Value`s, and symbolic integers are `Size`s. Its results are cast to the types that PyTorch gives.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import torch

from trivet import _core
from trivet._errors import ModelError
from trivet._torch.sizes import Sizes
from trivet._value import Size, Value

ops = _core.ops
_Build = TypeVar("_Build", bound=Callable[..., Any])


def name_of(dtype: Any) -> str:
    """Of one of PyTorch's element types."""
    return str(dtype).removeprefix("torch.")


def type_of(x: Value) -> str:
    return x._held.dtype


def compute_type(dtype: str) -> str:
    return "float32" if dtype in ("float16", "bfloat16") else dtype


def is_float(x: Value) -> bool:
    return "float" in type_of(x)


def where(test: Value, a: Value, b: Value) -> Value:
    return ops.apply("select", [test, a, b])


def product(sizes: Sequence[Size]) -> Size:
    total: Size = 1
    for size in sizes:
        total *= size
    return total


def as_vector(x: Value) -> Value:
    """PyTorch lets an operator name axis 0 of a scalar."""
    return x if x.ndim else ops.reshape(x, [1])


def require(condition: object, message: str) -> None:
    if not condition:
        raise ModelError(message)


def require_evaluation(training: object) -> None:
    require(not training, "it is in training mode: call eval() on the module before it is captured")


def _as_example(x: Any) -> Any:
    """All that type promotion looks at."""
    if isinstance(x, torch.Tensor):
        return torch.empty([1] * x.ndim, dtype=x.dtype)
    return {torch.SymInt: 0, torch.SymFloat: 0.0, torch.SymBool: False}.get(type(x), x)


@dataclass(frozen=True)
class Call:
    """A node of PyTorch's graph, while it is being added to ours."""

    graph: _core.Graph
    sizes: Sizes
    node: Any
    name: str

    @property
    def op(self) -> str:
        return str(getattr(self.node.target, "__name__", "")).partition(".")[0]

    @property
    def result(self) -> Any:
        """PyTorch's stand-in for the first result."""
        results = self.node.meta["val"]
        return results[0] if isinstance(results, list | tuple) else results

    @property
    def dtype(self) -> str:
        return name_of(self.result.dtype)

    @property
    def shape(self) -> list[Size]:
        return [self.sizes.of(size) for size in self.result.shape]

    @property
    def examples(self) -> list[Any]:
        """The arguments as PyTorch saw them, with stand-ins for tensors."""
        return [x.meta["val"] if hasattr(x, "meta") else x for x in self.node.args]

    @property
    def common_type(self) -> str:
        """What PyTorch promotes the first two arguments to."""
        return name_of(torch.result_type(*map(_as_example, self.examples[:2])))

    def uses(self, position: int) -> bool:
        """Whether anything reads that one of several results."""
        return any(user.args[1] == position and user.users for user in self.node.users)

    def value(self, x: Any, dtype: str | None = None) -> Value:
        """A tensor, a size or a number in `dtype`: by default, that of the result's arithmetic."""
        dtype = dtype or compute_type(self.dtype)
        if isinstance(x, _core.Size):
            x = ops.sizes(self.graph, [x], [])
        if isinstance(x, Value):
            return ops.cast(x, dtype)
        return ops.scalar(self.graph, dtype, int(x) if isinstance(x, bool) else x)

    def filled(self, x: Any, shape: Sequence[Size]) -> Value:
        return ops.broadcast_to(self.value(x, self.dtype), shape)


class Rule(NamedTuple):
    build: Callable[..., Any]
    computes: bool
    """Its tensors are promoted to the type of its arithmetic, and its result is no view of them."""


_RULES: dict[str, Rule] = {}


def rule(*names: str, computes: bool = False) -> Callable[[_Build], _Build]:
    """A name such as "max.dim" stands for one overload, and one such as "max" for all others."""

    def add(build: _Build) -> _Build:
        _RULES.update(dict.fromkeys(names, Rule(build, computes)))
        return build

    return add


def arithmetic(*names: str) -> Callable[[_Build], _Build]:
    return rule(*names, computes=True)


def find_rule(operator: object) -> Rule | None:
    """`operator` is one of PyTorch's, or a name such as "aten.add.Tensor"."""
    namespace, _, name = str(operator).partition(".")
    family, _, overload = name.partition(".")
    if namespace not in ("aten", "trivet") or "out" in overload.split("_"):
        return None
    return _RULES.get(name) or _RULES.get(family)
