"""The buffers that a module changes, as further inputs and outputs of a function that does not."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from trivet._torch.capture import Tensors
from trivet._torch.exports import plain_name
from trivet._torch.program import next_name
from trivet._torch.snapshots import Place, Snapshot
from trivet._torch.state import Run, keeps_state, untouched
from trivet._torch.writes import memory_of, read_only, traceable_data


def changed_buffers(run: Run, module: Any, examples: Tensors) -> dict[str, list[int | str]]:
    """Their shapes, with a name for each size that a call changes. The call gets copies."""
    buffers = dict(module.named_buffers())
    with torch.inference_mode(False), torch.no_grad():  # Only then do tensors count their versions.
        copies = {name: x.detach().clone() for name, x in buffers.items()}
        with untouched(module) as before, read_only(before):
            with _replaced(module, buffers, copies), traceable_data(copies):
                run({name: x.detach().clone() for name, x in examples.items()})
                after = {name: _buffer(module, name) for name in buffers}
            tensors = [x for x, _ in before.contents() if torch.is_tensor(x)]
    shapes: dict[str, list[int | str]] = {}
    for name, x in buffers.items():
        now = after[name]
        # A batch norm writes its statistics, and leaves their versions alone.
        is_written = copies[name]._version > 0 or not torch.equal(copies[name], x)
        if now is copies[name] and not is_written:
            continue
        if not torch.is_tensor(now) or (now.dtype, now.ndim) != (x.dtype, x.ndim):
            raise keeps_state([name])
        # A state has memory of its own, so a write to it would reach no other tensor.
        if is_shared(x, tensors) or (is_written and is_shared(now, [*after.values(), *tensors])):
            raise keeps_state([name])
        pairs = enumerate(zip(x.shape, now.shape, strict=True))
        label = plain_name(name)
        shapes[name] = [old if old == new else f"dim{i}_of_{label}" for i, (old, new) in pairs]
    return shapes


def is_shared(x: Any, holders: list[Any]) -> bool:
    """Whether more than one of these has its memory."""
    return (
        bool(x.numel()) and sum(y is not None and memory_of(y) == memory_of(x) for y in holders) > 1
    )


def with_buffers(run: Run, module: Any, buffers: Tensors) -> Run:
    """`run`, which also takes these buffers by their names, and gives their next values."""

    def pure(tensors: Tensors) -> Tensors:
        copies = {name: tensors[name].clone() for name in buffers}
        with _replaced(module, buffers, copies), traceable_data(copies):
            found = run({name: x for name, x in tensors.items() if name not in buffers})
            return found | {next_name(name): module.get_buffer(name) for name in buffers}

    return pure


def _buffer(module: Any, name: str) -> Any:
    """None if it is gone."""
    owner, _, own_name = name.rpartition(".")
    return module.get_submodule(owner)._buffers.get(own_name)


@contextmanager
def _replaced(module: Any, buffers: Tensors, copies: Tensors) -> Iterator[None]:
    """Puts each copy wherever its buffer is, or export's stand-in for that. Other changes stay."""
    names = {id(x): name for name in buffers for x in (buffers[name], module.get_buffer(name))}
    places = [(place, x, names[id(x)]) for place, x in Snapshot(module).places_of(names)]
    for place, _, name in places:
        place.put(copies[name])
    try:
        yield
        _check_agree(places)
    finally:
        for place, x, _ in places:
            place.put(x)


def _check_agree(places: list[tuple[Place, Any, str]]) -> None:
    """A buffer with several names is one state only while they all mean one tensor."""
    held: dict[str, Any] = {}
    for place, _, name in places:
        if held.setdefault(name, place.get()) is not place.get():
            raise keeps_state([place.name])
