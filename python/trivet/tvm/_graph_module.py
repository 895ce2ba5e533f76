"""`GraphModule`: a model, with inputs that stay set from one run to the next."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import trivet
from trivet.tvm._devices import Device
from trivet.tvm._extras import fits, skip_extras
from trivet.tvm._module import Recipe
from trivet.tvm._param_files import load_param_dict
from trivet.tvm._timing import Timed, Timing
from trivet.tvm._weights import Weights
from trivet.tvm.nd import NDArray, Unreadable, snapshot


class GraphModule(Timed):
    _timed_function = "run"
    _weights: Weights
    _device: Device
    _declared: dict[str, trivet.TensorInfo]
    _inputs: dict[str, NDArray]
    _outputs: list[Any]
    _stand_ins: dict[str, Any]  # The zeros that an input holds until it is set.
    _unset: list[str]  # In the last run.
    _skipped: set[str]

    def __init__(self, module: "GraphModule") -> None:
        """Another handle on what `lib["default"](device)` made."""
        if not isinstance(module, GraphModule):
            raise trivet.InputError(f'expected lib["default"](device), not {type(module).__name__}')
        self.__dict__ = module.__dict__

    @classmethod
    def of(cls, model: trivet.Model, recipe: Recipe | None, device: Device) -> "GraphModule":
        made = cls.__new__(cls)
        made._weights, made._device = Weights(model, recipe, device), device
        made._declared = {tensor.name: tensor for tensor in model.inputs}
        made._inputs, made._stand_ins, made._outputs = {}, {}, []
        made._unset, made._skipped = [], set()
        return made

    @property
    def module(self) -> "GraphModule":
        return self

    def set_input(self, key: str | int | None = None, value: Any = None, **params: Any) -> None:
        """By name or index, where a wrong one is an error; or by keywords, with extras."""
        if key is not None:
            if not self._has(name := self._name(key)):
                raise self._unknown(name)
            params = {name: value, **params}
        self._set_all(params)

    def load_params(self, params_bytes: bytes | bytearray) -> None:
        params = load_param_dict(params_bytes)
        if params and not any(map(self._has, params)):
            raise trivet.InputError(f"the params are another model's: this has no {[*params][:3]}")
        self._set_all(params)
        self._weights.model()

    def run(self, **inputs: Any) -> None:
        if inputs:
            self.set_input(**inputs)
        self._outputs = list(self._weights.model().run(feed := self._feed()).values())
        self._unset = [name for name, zeros in self._stand_ins.items() if feed[name] is zeros]

    def get_num_inputs(self) -> int:
        return len(self._declared)

    def get_num_outputs(self) -> int:
        return len(self._weights.model().outputs)

    def get_input(self, index: str | int, out: NDArray | None = None) -> NDArray:
        """The input itself: `copyfrom` sets it."""
        if (name := self._name(index)) not in self._declared:
            raise self._unknown(name)
        return self._input(name) if out is None else out.copyfrom(self._input(name))

    def get_output(self, index: int, out: NDArray | None = None) -> NDArray:
        """An output of the last run. Later runs leave it as it is."""
        if not self._outputs:
            raise trivet.InputError("there are no outputs yet: call run first")
        if not 0 <= index < len(self._outputs):
            raise trivet.InputError(f"there is no output {index}, of {len(self._outputs)}")
        output = NDArray(self._outputs[index], self._device)
        if self._unset:  # A script that only times a model may leave inputs out, and fetch this.
            output = Unreadable(output, f'the input "{self._unset[0]}" was not set before the run')
        return output if out is None else out.copyfrom(output)

    def benchmark(
        self, device: Any = None, repeat: int = 5, number: int = 5, **more: Any
    ) -> Timing:
        return self.time_evaluator("run", device, number, repeat, more.get("min_repeat_ms") or 0)()

    def _call_once(self, *args: Any) -> tuple[trivet.Model, Mapping[str, Any]]:
        GraphModule.run(self)
        return self._weights.model(), self._feed()

    def _name(self, key: str | int) -> str:
        if isinstance(key, str):
            return key
        if not 0 <= key < len(self._declared):
            raise trivet.InputError(f"there is no input {key}, of {len(self._declared)}")
        return list(self._declared)[key]

    def _unknown(self, name: str) -> trivet.InputError:
        return trivet.InputError(f'there is no input "{name}": there are {list(self._declared)}')

    def _has(self, name: str) -> bool:
        return name in self._declared or self._weights.has(name)

    def _set_all(self, given: Mapping[str, Any]) -> None:
        known = {name: value for name, value in given.items() if self._has(name)}
        if len(known) < len(given):
            if not known:
                raise self._unknown(next(iter(given)))
            shapes = {name: tensor.shape for name, tensor in self._declared.items()}
            skip_extras(given, known, shapes | self._weights.shapes(), self._skipped)
        for name, value in known.items():
            (self._set_input if name in self._declared else self._weights.set)(name, value)

    def _set_input(self, name: str, value: Any) -> None:
        declared = self._declared[name]
        elements = snapshot(value, declared.dtype)
        if not fits(elements.shape, declared.shape):
            raise trivet.InputError(
                f'"{name}" has the shape {declared.shape}, not {elements.shape}'
            )
        self._inputs.setdefault(name, NDArray(elements, self._device))._elements = elements

    def _feed(self) -> dict[str, Any]:
        return {name: self._input(name)._elements for name in self._declared}

    def _input(self, name: str) -> NDArray:
        if name not in self._inputs:
            declared = self._declared[name]
            shape = [size for size in declared.shape if isinstance(size, int)]
            if len(shape) < len(declared.shape):
                raise trivet.InputError(
                    f'the input "{name}" is not set, and its shape is not fixed'
                )
            self._stand_ins[name] = np.zeros(shape, declared.dtype)
            self._inputs[name] = NDArray(self._stand_ins[name], self._device)
        return self._inputs[name]
