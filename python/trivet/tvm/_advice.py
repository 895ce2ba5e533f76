"""What to use in place of the parts of TVM that this package lacks."""

import sys
from collections.abc import Callable
from importlib.abc import MetaPathFinder
from typing import TYPE_CHECKING, Any, NoReturn

_PACKAGE = "trivet.tvm."
_TUNING = "Trivet needs no tuning, so drop the tuning step and its logs"
_SCHEDULES = "Trivet has no schedules or kernels to write: build the model with trivet.Graph"
_BUILDER = "build the model with trivet.Graph and trivet.ops"
_ONNX = "export the model to ONNX, and use relay.frontend.from_onnx or trivet.compile"

# The longest of these that begins a name has the advice for it.
_ADVICE = {
    "": "see docs/guide/from-tvm.md for what there is",
    **dict.fromkeys(("autotvm", "auto_scheduler", "meta_schedule", "dlight"), _TUNING),
    **dict.fromkeys(("te.", "tir", "topi", "script", "lower", "build"), _SCHEDULES),
    **dict.fromkeys(("relay.", "relax", "ir"), _BUILDER),
    "relay.frontend.": _ONNX,
    "relay.transform": "Trivet picks its passes itself, by opt_level; for half types use "
    "trivet.compile's precision",
    "relay.quantize": 'pass precision="int8" to trivet.compile',
    "relay.testing.": "trivet.zoo.names() lists the built-in networks",
    "IRModule.": "its attribute graph is a trivet.Graph",
    "Executable.": "its attribute model is a trivet.Model, which can be saved",
    **dict.fromkeys(("Library.get_source", "Factory.get_source"), "use trivet compile --emit"),
    "rpc": "save the model, and open it on the other machine with trivet.load",
    "contrib.cc": "export_library needs no C compiler",
    "contrib.download": "use urllib.request or huggingface_hub",
    "contrib.util": "use tempfile",
}


def _message(path: str) -> str:
    name = path.removeprefix(_PACKAGE)
    advice = _ADVICE[max((start for start in _ADVICE if name.startswith(start)), key=len)]
    return f"trivet.tvm has no {name}: {advice}"


def advise(module: str) -> Callable[[str], NoReturn]:
    """A `__getattr__` for that module."""

    def refuse(name: str) -> NoReturn:
        raise AttributeError(_message(f"{module}.{name}"))

    return refuse


class Advising:
    """For a class that has only some of the attributes of TVM's."""

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            raise AttributeError(_message(f"{type(self).__name__}.{name}"))


class _Refusals(MetaPathFinder):
    """An import statement hides what `__getattr__` says, but asks this last of all finders."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> None:
        if name.startswith(_PACKAGE):
            raise ModuleNotFoundError(_message(name))


sys.meta_path.append(_Refusals())
