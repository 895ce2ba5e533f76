"""Trivet as an ONNX back end: the interface of `onnx.backend.base.Backend`, as a module.

Its functions take the keywords that `trivet.InferenceSession` takes.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import BackendRep, namedtupledict

from trivet import _core
from trivet._devices import is_usable
from trivet._errors import DeviceError, InputError, ModelError
from trivet._options import CodeOptions, option_names
from trivet._sources import Source
from trivet._specialise import Specialiser

__all__ = ["PreparedModel", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_CPU = ("CPU", "CPU:0")


class PreparedModel(BackendRep):  # type: ignore[misc]  # Its types are not read.
    """What `prepare` returns. Threads may run it at once."""

    def __init__(self, model: Specialiser) -> None:
        self._model = model
        self._outputs = namedtupledict("Outputs", [output.name for output in model.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, a list in the model's order, or one array. Outputs go by name too."""
        feed = _by_name([value.name for value in self._model.inputs], inputs)
        return self._outputs(*self._model.run(feed).values())  # type: ignore[no-any-return]


def supports_device(device: str) -> bool:
    """Takes "CPU", "CUDA", or a numbered GPU such as "CUDA:1"."""
    return device in _CPU or (_is_gpu(device) and is_usable(device.lower()))


def _is_gpu(device: str) -> bool:
    return re.fullmatch(r"CUDA(:[0-9]{1,9})?", device) is not None


def prepare(
    model: Source,
    device: str = "CPU",
    *,
    rtol: float | None = None,  # ONNX's test runner passes these two along.
    atol: float | None = None,
    seed: int | None = None,
    **options: Any,
) -> PreparedModel:
    """Compiles the model, unless that must wait for the value or the shape of an input."""
    if device not in _CPU and not _is_gpu(device):
        raise DeviceError(f'the device is "{device}", and only "CPU" and "CUDA" are supported')
    known = [*option_names(CodeOptions), "seed"]
    if unknown := options.keys() - known:
        raise InputError(f"the options are {', '.join(known)}, not {sorted(unknown)}")
    gpu = device.lower() if _is_gpu(device) else None
    code = CodeOptions(**{"target": "cuda" if gpu else "cpu", **options})
    return PreparedModel(Specialiser(model, code, gpu, seed))


def is_compatible(model: Source, device: str = "CPU", **options: Any) -> bool:
    """Whether `prepare` succeeds, which takes as long to find out."""
    try:
        prepare(model, device, **options)
    except (DeviceError, ModelError):
        return False
    return True


def run_model(model: Source, inputs: Any, device: str = "CPU", **options: Any) -> tuple[Any, ...]:
    return prepare(model, device, **options).run(inputs)


def run_node(
    node: onnx.NodeProto,
    inputs: Any,
    device: str = "CPU",
    outputs_info: Any = None,
    *,
    opset_version: int | None = None,
    **options: Any,
) -> tuple[Any, ...]:
    """Runs one node, at the newest opset by default. `outputs_info` is not needed."""
    feed = {name: np.asarray(x) for name, x in _by_name(_named(node.input), inputs).items()}
    declared = [
        onnx.helper.make_tensor_value_info(
            name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
        )
        for name, x in feed.items()
    ]
    outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in _named(node.output)]
    newest = min(onnx.defs.onnx_opset_version(), _core.onnx_opsets[1])
    model = onnx.helper.make_model(
        onnx.helper.make_graph([node], "node", declared, outputs),
        opset_imports=[onnx.helper.make_opsetid("", opset_version or newest)],
    )
    return run_model(model, feed, device, **options)


def _named(names: Sequence[str]) -> list[str]:
    """An empty name stands for an input or an output that is left out."""
    return [name for name in names if name]


def _by_name(names: Sequence[str], inputs: Any) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise InputError(f"the inputs are {list(names)}, but {len(values)} were given")
    return dict(zip(names, values, strict=True))
