"""Which globals and methods a call of `forward` can reach, going by the names in its code.

Snapshots undo what changes there, and other threads may be using a library meanwhile. So the search
keeps out of what has nothing to do with a call, such as the code that downloads weights.
"""

import functools
import itertools
import sys
import types
from collections import defaultdict
from typing import Any

_METHODS = types.FunctionType, staticmethod, classmethod, property
# Tracing itself changes the globals of these.
_CLOSED = {*sys.stdlib_module_names, "numpy", "sympy", "torch", "trivet"}


def is_open(module: str | None) -> bool:
    """Whether a model may keep state in its globals and its classes."""
    return _package(module) not in _CLOSED


def globals_of(function: types.FunctionType) -> dict[str, Any]:
    """One of another Python module goes by that module's name, a dot, and its own.

    Each such module has an entry too, which ends in the dot.
    """
    home, names = function.__globals__.get("__name__"), _names_of(function)
    found = {}
    spaces = [("", function.__globals__)]
    for prefix, space in spaces:
        for name in names:
            x = space.get(name, sys.modules.get(name))  # It may import that itself.
            if x is not None and _is_plumbing(_module_of(x), home):
                continue
            module = _module_of(x) if isinstance(x, types.ModuleType) else ""
            if name in space and not module:  # An import is no state, and cannot be undone.
                found[prefix + name] = x
            if module in sys.modules and is_open(module) and f"{module}." not in found:
                found[f"{module}."] = None
                spaces.append((f"{module}.", vars(sys.modules[module])))
    return found


class Methods:
    """Holds back the methods of installed classes until some function names them."""

    def __init__(self) -> None:
        self._named = {"forward", "__call__", "__getattr__", "__getitem__", "__next__"}
        self._held: defaultdict[str, list[type]] = defaultdict(list)

    def hold_back(self, holder: Any, name: Any) -> bool:
        if not isinstance(holder, type) or name in self._named:
            return False
        is_held = isinstance(vars(holder)[name], _METHODS) and _is_installed(holder.__module__)
        if is_held:
            self._held[name].append(holder)
        return is_held

    def named_by(self, x: Any) -> list[tuple[type, str]]:
        """Those that were held back, and that `x` may call."""
        self._named.update(names := _names_of(x) if isinstance(x, types.FunctionType) else [])
        return [(kind, name) for name in names for kind in self._held.pop(name, ())]


def _names_of(function: types.FunctionType) -> list[str]:
    return _names_in(function.__code__) if is_open(function.__globals__.get("__name__")) else []


def _names_in(code: types.CodeType) -> list[str]:
    inner = (_names_in(x) for x in code.co_consts if isinstance(x, types.CodeType))
    return [*code.co_names, *itertools.chain.from_iterable(inner)]


def _module_of(x: Any) -> str:
    if isinstance(x, types.ModuleType):
        return str(vars(x).get("__name__"))
    return str((x if isinstance(x, type | types.FunctionType) else type(x)).__module__)


@functools.cache
def _is_plumbing(module: str, user: str | None) -> bool:
    """Whether one library takes `module` from another, and that does nothing with tensors."""
    is_foreign = (
        _is_installed(user) and _is_installed(module) and _package(module) != _package(user)
    )
    return is_foreign and is_open(module) and "torch" not in vars(sys.modules[module])


@functools.cache
def _is_installed(module: str | None) -> bool:
    return "-packages/" in (getattr(sys.modules.get(module or ""), "__file__", None) or "")


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]
