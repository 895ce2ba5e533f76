"""Refuses writes to a module's tensors before they are made. Export would carry some out."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from trivet._errors import ModelError
from trivet._torch.snapshots import Snapshot

# What `torch.from_numpy` calls.
_LIFTS = torch.ops.aten.lift_fresh, torch.ops.aten.lift_fresh_copy


def changed_in_place(names: Iterable[str]) -> ModelError:
    listed = ", ".join(f'"{name}"' for name in names)
    return ModelError(
        f"the model changes {listed} in place, and a compiled one changes only its buffers: work "
        "on a clone and return that, or use register_buffer"
    )


def memory_of(x: Any) -> int:
    """Equal for tensors that share theirs."""
    return int(x.untyped_storage()._cdata) if x.layout == torch.strided else id(x)


@contextmanager
def read_only(snapshot: Snapshot) -> Iterator[None]:
    """Within this, nothing may write to the snapshot's tensors, or to views of them."""
    found = reversed(snapshot.contents())  # So that the shortest name wins.
    names = {memory_of(x): place.name for x, place in found if torch.is_tensor(x)}
    arrays = [(x, place.name) for x, place in snapshot.contents() if isinstance(x, np.ndarray)]
    with _Operators(names, arrays), _Assignments(names):
        yield


def traceable_data(buffers: dict[str, Any]) -> AbstractContextManager[Any]:
    """Within this, the `data` of these tensors hides no write from export."""
    return _Data({memory_of(x): name for name, x in buffers.items()})


def _check_writable(x: Any, names: dict[int, str]) -> None:
    if torch.is_tensor(x) and memory_of(x) in names:
        raise changed_in_place([names[memory_of(x)]])


class _Operators(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, names: dict[int, str], arrays: list[tuple[Any, str]]) -> None:
        super().__init__()
        self._names = names
        self._arrays = arrays
        self._views: list[Any] = []  # While they live, their memory is no other tensor's.

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Or Dynamo would not trace the branches of `torch.cond`."""
        return True

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        parameters = op._schema.arguments if isinstance(op, torch._ops.OpOverload) else []
        given = dict(zip((each.name for each in parameters), args, strict=False)) | (kwargs or {})
        for x in pytree.tree_leaves([given.get(each.name) for each in parameters if each.is_write]):
            _check_writable(x, self._names)
        result = op(*args, **(kwargs or {}))
        # Export's stand-in for a view of a real tensor has memory of its own.
        if parameters and (name := self._viewed(op, args)):
            self._views += (views := pytree.tree_leaves(result))
            self._names.update(dict.fromkeys(map(memory_of, views), name))
        return result

    def _viewed(self, op: Any, args: Any) -> str | None:
        """The name of what the operator gives a view of."""
        if op.overloadpacket in _LIFTS and type(args[0]) is torch.Tensor:
            address = args[0].data_ptr()
            starts = ((x.ctypes.data, x.nbytes, name) for x, name in self._arrays)
            return next((name for start, size, name in starts if 0 <= address - start < size), None)
        return self._names.get(memory_of(args[0])) if op.is_view else None


class _Assignments(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """`x.data = y` is no operator, and export would leave it out."""

    def __init__(self, names: dict[int, str]) -> None:
        super().__init__()
        self._names = names

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function == torch.Tensor.data.__set__:
            _check_writable(args[0], self._names)
        return function(*args, **(kwargs or {}))


class _Data(_Assignments):
    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function == torch.Tensor.data.__get__:
            return args[0].detach()
        if function == torch.Tensor.data.__set__ and (name := self._names.get(memory_of(args[0]))):
            raise ModelError(f'the model assigns to "{name}.data": assign to the buffer itself')
        return function(*args, **(kwargs or {}))
