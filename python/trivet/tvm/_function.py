"""A model that is given all its inputs in each call, as by an executor or the VM."""

from typing import Any

import trivet
from trivet.tvm._devices import Device, placed
from trivet.tvm.nd import NDArray, elements_of


class Function:
    def __init__(self, model: trivet.Model, device: Device) -> None:
        self.model = placed(model, device)
        self._device = device
        self._dtypes = {tensor.name: tensor.dtype for tensor in model.inputs}

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The inputs by name, in their declared types. No array is copied that has its type."""
        given = dict(zip(self._dtypes, args, strict=False), **kwargs)
        if len(given) != len(args) + len(kwargs):
            raise trivet.InputError(f"too many arguments for the inputs {list(self._dtypes)}")
        return {name: elements_of(x, self._dtypes.get(name)) for name, x in given.items()}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Returns a tuple of outputs, or the only one."""
        outputs = self.model(**self.bind(args, kwargs))
        if isinstance(outputs, tuple):
            return tuple(NDArray(output, self._device) for output in outputs)
        return NDArray(outputs, self._device)
