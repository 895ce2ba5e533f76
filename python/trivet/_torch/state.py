"""Refuses a module whose results depend on its earlier calls, other than through its buffers.

Export traces one call, and forgets what that assigns. Most modules assign nothing. One that does
may only fill a cache or keep a record, so it is traced again, for three calls in a row. What the
second call changes is hidden from the third, and each must compute the same from its own inputs.

No snapshot shows what lies in native code, or in a library that has nothing to do with tensors.
So every module is traced once more at the end, and that trace must be the same as the first.
"""

import io
import random
import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np
import torch

from trivet._errors import ModelError
from trivet._torch.capture import Shapes, Tensors, capture
from trivet._torch.decompose import decomposed
from trivet._torch.formulas import first_difference, output_numbers
from trivet._torch.program import Program
from trivet._torch.snapshots import Snapshot
from trivet._torch.writes import read_only

Run = Callable[[Tensors], Tensors]
# Using one of these changes it, in a way that no snapshot shows.
_STREAMS = Iterator, random.Random, np.random.Generator, np.random.RandomState
_CALLS = range(3)
_REMEDY = "keep it in a buffer of one type and rank, take it as an input, or use torch.compile"


def keeps_state(names: Iterable[str]) -> ModelError:
    listed = ", ".join(f'"{name}"' for name in dict.fromkeys(names))
    return ModelError(
        f"the module keeps state between calls in {listed}, where a compiled model cannot: "
        f"{_REMEDY}"
    )


@contextmanager
def untouched(module: Any) -> Iterator[Snapshot]:
    """What is assigned in `module` meanwhile is undone, and what could not be is refused."""
    with Snapshot(module) as snapshot:
        for x, place in snapshot.contents():
            if isinstance(x, _STREAMS) and not isinstance(x, io.IOBase | torch.nn.Module):
                place.put(_Hidden(place.name))
        yield snapshot


def capture_stateless(run: Run, module: Any, examples: Tensors, shapes: Shapes) -> Program:
    """As `capture`, and leaves `module` as it was."""
    changed: list[str] = []

    def once(tensors: Tensors) -> Tensors:
        with Snapshot(module) as before, read_only(before):
            generators = _generators()
            found = run(tensors)
            changed.extend(place.name for place in before.changes())
            changed.extend(name for name, x in _generators().items() if x != generators[name])
        return found

    def trace() -> Program:
        with untouched(module):  # Export itself replaces lists and dicts with copies.
            return capture(once, module, examples, shapes)

    program = trace()
    if changed and not _repeats_itself(run, module, examples):
        raise keeps_state(changed)
    _check_repeats(program, trace)
    return program


def _check_repeats(first: Program, trace: Callable[[], Program]) -> None:
    try:
        second = trace()
    except ModelError as error:
        raise _differs("the export fails") from error
    if node := first_difference(first, second):
        raise _differs(f'node "{node.name}" differs')


def _differs(how: str) -> ModelError:
    return ModelError(
        f"{how} when the module is called again. So it keeps state between calls, perhaps in a "
        f"library, where a compiled model cannot: {_REMEDY}"
    )


def _generators() -> dict[str, str]:
    """The states of those that the whole process shares."""
    return {"random": repr(random.getstate()), "numpy.random": repr(np.random.get_state())}


def check_scripts(module: Any) -> None:
    """TorchScript's attributes lie outside Python, but its graphs show what they assign."""
    for prefix, part in module.named_modules():
        has_graph = isinstance(part, torch.jit.ScriptModule) and hasattr(part, "inlined_graph")
        if has_graph and (names := list(_assigned(part.inlined_graph))):
            raise keeps_state(f"{prefix}.{name}".lstrip(".") for name in names)


def _assigned(block: Any) -> Iterator[str]:
    for node in block.nodes():
        for inner in node.blocks():
            yield from _assigned(inner)
        if node.kind() == "prim::SetAttr":
            yield f"{attribute_path(node.inputsAt(0))}.{node.s('name')}".lstrip(".")
        elif re.search(r"\(.*\(\w!.*\) self", node.schema()) and attribute_path(node.inputsAt(0)):
            yield attribute_path(node.inputsAt(0))


def attribute_path(value: Any) -> str:
    """Of a value in TorchScript's graph, from the module down. Empty if it is no attribute."""
    names = []
    while (node := value.node()).kind() == "prim::GetAttr":
        names.append(node.s("name"))
        value = node.input()
    return ".".join(reversed(names))


class _Hidden:
    """Stands for something that may be replaced, counted up or added to, but not read."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _read(self, *_: Any) -> NoReturn:
        raise keeps_state([self._name])

    def _count(self, step: Any) -> "_Hidden":
        return self if isinstance(step, int | float) else self._read()

    def _record(self, *_: Any) -> None:
        pass

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
        leaves = torch.utils._pytree.tree_leaves((args, kwargs))
        next(x for x in leaves if isinstance(x, cls))._read()

    __add__ = __radd__ = __sub__ = _count
    append = appendleft = extend = add = update = __setitem__ = _record
    # These have defaults, or their own errors. Any other use is a TypeError.
    __getattr__ = __bool__ = __eq__ = __hash__ = __str__ = __next__ = __iter__ = _read


def _repeats_itself(run: Run, module: Any, examples: Tensors) -> bool:
    hidden: set[str] = set()
    changed_last: set[str] = set()  # Any of this that was not hidden might be read later.

    def call(number: int, tensors: Tensors) -> Tensors:
        before = Snapshot(module)
        with read_only(before):
            found = run({name: tensors[f"{number}.{name}"] for name in examples})
        for place in before.changes() if number else ():
            (hidden if number == 1 else changed_last).add(place.name)
            place.put(_Hidden(place.name))
        return found

    def thrice(tensors: Tensors) -> dict[int, Tensors]:
        with Snapshot(module):
            return {number: call(number, tensors) for number in _CALLS}

    inputs = {f"{number}.{name}": x for number in _CALLS for name, x in examples.items()}
    try:
        with untouched(module):
            program = capture(thrice, module, inputs, {})
    except ModelError as error:
        if error.__cause__ is None:  # It is not PyTorch's, and names what was read or written.
            raise
        return False
    program.exported = decomposed(program.exported)
    numbers: dict[Hashable, int] = {}
    first, *others = (output_numbers(program, f"{number}.", numbers) for number in _CALLS)
    return changed_last <= hidden and all(other == first for other in others)
