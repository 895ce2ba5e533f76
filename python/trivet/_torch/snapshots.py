"""What a module holds in Python, so that changes to it can be found and undone."""

import functools
import logging
import queue
import sys
import threading
import types
from collections import OrderedDict, deque
from collections.abc import Container
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch._subclasses import FakeTensor

from trivet._torch.reach import Methods, globals_of, is_open

_Parts = dict[Any, Any]
_PLAIN = bool, int, float, complex, str, bytes, type(None), np.generic, torch.device
# These lead to all else in the process, which other threads may be changing.
_SHARED = types.ModuleType, logging.Logger, queue.Queue, threading.Thread
_ATOMS = *_PLAIN, *_SHARED, torch.SymInt, torch.SymFloat, torch.SymBool
_CACHED = functools._lru_cache_wrapper
# A module's attributes lie in these too.
_REGISTRIES = "_parameters", "_buffers", "_modules"


class Place(NamedTuple):
    """An attribute, an item or a variable."""

    name: str
    holder: Any
    key: Any

    def get(self) -> Any:
        return _parts(self.holder).get(self.key)

    def put(self, value: Any) -> None:
        _refill(self.holder, _parts(self.holder) | {self.key: value})


class _Entry(NamedTuple):
    value: Any
    place: Place
    parts: _Parts


class Snapshot:
    """All that can be reached from `root`, but for tensors' elements. A `with` puts it back."""

    def __init__(self, root: Any) -> None:
        self._entries: dict[int, _Entry] = {}
        waiting = deque([(root, Place("", (root,), 0))])
        methods = Methods()
        while waiting:  # Breadth first, so that each thing goes by its shortest name.
            x, place = waiting.popleft()
            if id(x) in self._entries:
                continue
            entry = self._entries[id(x)] = _Entry(x, place, _parts(x))
            for key, part in entry.parts.items():
                if not isinstance(part, _ATOMS) and not methods.hold_back(x, key):
                    waiting.append((part, _place(entry, key)))
            waiting += ((kin, place) for kin in _relatives(x) if not isinstance(kin, _ATOMS))
            for kind, key in methods.named_by(x):
                waiting.append((vars(kind)[key], _place(self._entries[id(kind)], key)))

    def __enter__(self) -> "Snapshot":
        return self

    def __exit__(self, *_: object) -> None:
        for x, _place, parts in self._entries.values():
            if _changed_keys(parts, _parts(x)):
                _refill(x, parts)

    def contents(self) -> list[tuple[Any, Place]]:
        return [(x, place) for x, place, _ in self._entries.values()]

    def places_of(self, ids: Container[int]) -> list[tuple[Place, Any]]:
        """All that hold the things with these ids, and which each holds."""
        found = ((entry, *part) for entry in self._entries.values() for part in entry.parts.items())
        return [(_place(entry, key), x) for entry, key, x in found if id(x) in ids]

    def changes(self) -> list[Place]:
        """What holds something else by now. An array, or a collection that grew, counts whole."""
        places = []
        for entry in self._entries.values():
            keys = _changed_keys(entry.parts, _parts(entry.value))
            if keys and (isinstance(entry.value, np.ndarray | set) or _has_grown(entry)):
                places.append(entry.place)
            else:
                places += (_place(entry, key) for key in keys)
        return places


def _has_grown(entry: _Entry) -> bool:
    return _is_collection(entry) and len(entry.value) > len(entry.parts)


def _is_collection(entry: _Entry) -> bool:
    kinds = dict, list, tuple, deque, bytearray
    return isinstance(entry.value, kinds) and entry.place.key not in _REGISTRIES


def _place(entry: _Entry, key: Any) -> Place:
    holder, owner = entry.value, entry.place.name
    if isinstance(holder, types.FunctionType):
        return Place(key, holder, key)
    if _is_collection(entry):
        return Place(f"{owner}[{key!r}]", holder, key)
    return Place(owner if key in _REGISTRIES else f"{owner}.{key}".lstrip("."), holder, key)


def _parts(x: Any) -> _Parts:
    """What `x` holds directly. A function holds the variables that it names outside itself."""
    if isinstance(x, dict):  # A lazy one's own `items` may import a whole library.
        return dict(OrderedDict.items(x) if isinstance(x, OrderedDict) else dict.items(x))
    if isinstance(x, list | tuple | deque | bytearray):
        return dict(enumerate(x))
    if isinstance(x, set):
        return dict.fromkeys(x)
    if isinstance(x, np.ndarray):
        return {"elements": x.tobytes()} if x.flags.writeable and not x.dtype.hasobject else {}
    if isinstance(x, types.FunctionType):
        return _variables(x)
    if isinstance(x, _CACHED):
        return {"cache": x.cache_info().misses}
    if isinstance(x, type):
        return dict(vars(x)) if is_open(x.__module__) else {}
    attributes = {} if isinstance(x, FakeTensor) else dict(getattr(x, "__dict__", ()))
    for name, slot in _slots(type(x)).items():
        with suppress(AttributeError):  # It is empty.
            attributes[name] = slot.__get__(x)
    return attributes


def _variables(function: types.FunctionType) -> _Parts:
    variables = globals_of(function)
    for name, cell in _cells(function).items():
        with suppress(ValueError):  # It is empty.
            variables[name] = cell.cell_contents
    return variables


def _cells(function: types.FunctionType) -> dict[str, types.CellType]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def _slots(kind: type) -> dict[str, Any]:
    classes = (vars(base) for base in kind.__mro__ if "__slots__" in vars(base))
    members = (item for names in classes for item in names.items())
    return {name: x for name, x in members if isinstance(x, types.MemberDescriptorType)}


def _relatives(x: Any) -> list[Any]:
    """What else the code of `x` can change."""
    if isinstance(x, types.FunctionType):
        return [x.__defaults__]
    if isinstance(x, types.MethodType):
        return [x.__self__, x.__func__]
    if isinstance(x, staticmethod | classmethod):
        return [x.__func__]
    if isinstance(x, property):
        return [x.fget, x.fset]
    if isinstance(x, functools.partial):
        return [x.func, x.args, x.keywords]
    if isinstance(x, _CACHED):
        return [x.__wrapped__]
    return [base for base in type(x).__mro__ if is_open(base.__module__)]


def _refill(x: Any, parts: _Parts) -> None:
    """The opposite of `_parts`."""
    if isinstance(x, np.ndarray):
        x[...] = np.frombuffer(parts["elements"], x.dtype).reshape(x.shape)
    elif isinstance(x, list | deque | bytearray):
        x.clear()
        x.extend(parts.values())
    elif isinstance(x, set):
        x.clear()
        x.update(parts)
    elif isinstance(x, dict):
        x.clear()
        for key, part in parts.items():
            x[key] = part
    elif isinstance(x, _CACHED):  # No single entry can go, and the new ones may be export's fakes.
        x.cache_clear()
    elif not isinstance(x, tuple):
        for name in _changed_keys(parts, _parts(x)):
            _assign(x, name, parts)


def _assign(x: Any, name: str, parts: _Parts) -> None:
    """Gives `x` that one of `parts`, or takes it away, past any `__setattr__` of its class."""
    is_function = isinstance(x, types.FunctionType)
    if is_function and name in _cells(x):
        x, key = _cells(x)[name], "cell_contents"
    elif is_function:
        module, _, key = name.rpartition(".")
        if not key or (module and f"{module}." not in parts):  # That one was imported meanwhile.
            return
        x = vars(sys.modules[module]) if module else x.__globals__
    elif isinstance(x, type) or name in _slots(type(x)):
        key = name
    else:
        x, key = vars(x), name
    if isinstance(x, dict):
        put, drop = dict.__setitem__, dict.__delitem__
    else:
        base: Any = type if isinstance(x, type) else object
        put, drop = base.__setattr__, base.__delattr__
    if name in parts:
        put(x, key, parts[name])
    else:
        drop(x, key)


def _changed_keys(old: _Parts, new: _Parts) -> list[Any]:
    return [k for k in old | new if k not in old or k not in new or not _is_same(old[k], new[k])]


def _is_same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(_is_same, a, b))
    return isinstance(a, _PLAIN) and bool(a == b)
