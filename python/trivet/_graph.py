"""`trivet.Graph`: a model that is not compiled yet."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from trivet import _core
from trivet._arrays import dtype_name, is_on_gpu, own_copy, torch_of
from trivet._errors import InputError
from trivet._value import Size, Value, named


class Params(Mapping[str, NDArray[Any]]):
    """A graph's weights by name, as read-only arrays. Assigning to a name replaces that weight."""

    def __init__(self, graph: _core.Graph) -> None:
        self._graph = graph
        self._weights: dict[str, Value] = graph.weights()
        self._replaced: dict[str, Any] = {}

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name in self._replaced:
            view = np.asarray(self._replaced[name]).view()
            view.flags.writeable = False
            return view
        if name not in self:
            raise KeyError(name)
        return self._weights[name]._held.elements()

    def __setitem__(self, name: str, array: Any) -> None:
        if name not in self:
            raise InputError(f'the graph has no weight "{name}" that can be replaced')
        if (shape := tuple(np.shape(array))) != (own := self._weights[name].shape):
            raise InputError(f'the weight "{name}" has the shape {own}, not {shape}')
        self._replaced[name] = own_copy(name, array)

    def __contains__(self, name: object) -> bool:
        return name in self._weights and not self._graph.is_fixed(self._weights[name])

    def __iter__(self) -> Iterator[str]:
        return filter(self.__contains__, self._weights)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    @property
    def settled(self) -> list[str]:
        """The names of the weights that are not here, since their values have shaped the graph."""
        return [name for name in self._weights if name not in self]

    def update(self, arrays: Mapping[str, Any]) -> None:
        for name, array in arrays.items():
            self[name] = array

    def __repr__(self) -> str:
        return f"<params {', '.join(self)}>"


class Graph:
    """A model to build, or to add to, and then to give to `trivet.compile`.

    >>> graph = trivet.Graph()
    >>> x = graph.input("x", ("batch", 784))
    >>> graph.output("y", trivet.ops.softmax(x @ graph.param("w", weights) + 1))

    Attributes:
        outputs: A plain dict, in the order in which the model returns them.
        params: The weights, as read-only arrays. Assigning to a name replaces that weight.
            One whose value has shaped the graph, such as a reshape's sizes, is not among them.
    """

    def __init__(self) -> None:
        self._adopt(_core.Graph())

    def _adopt(self, core: _core.Graph) -> None:
        self._core = core
        self.outputs: dict[str, Value] = core.outputs()
        self.params = Params(core)

    @property
    def inputs(self) -> dict[str, Value]:
        """The inputs by name, in the order in which the model takes them."""
        return self._core.inputs()

    def input(self, name: str, shape: Sequence[Size | str], dtype: DTypeLike = "float32") -> Value:
        """Adds an input. A string in `shape` names a dimension, which each run may choose."""
        self._check_new(name)
        sizes = [_core.Size(size) if isinstance(size, str) else size for size in shape]
        if isinstance(shape, str) or not all(map(_is_plain_size, sizes)):
            raise InputError(f'the shape of "{name}" should be counts and names, not {shape!r}')
        return self._core.input(name, dtype_name(dtype), sizes)

    def param(self, name: str, array: Any) -> Value:
        """Adds a copy of `array` as a weight, which `params` and `keep_inputs` can name."""
        return self._borrow_param(name, own_copy(name, array))

    def _borrow_param(self, name: str, array: Any) -> Value:
        """For a graph that is compiled or copied before `array` can change."""
        self._check_new(name)
        value = self.params._weights[name] = self._core.weight(name, array)
        return value

    def constant(self, array: Any, dtype: DTypeLike | None = None) -> Value:
        """Adds a copy of `array`. Python's floats become float32."""
        if torch_of(array) or is_on_gpu(array):
            value = self._core.constant(own_copy("value", array))
            return value if dtype is None else value.astype(dtype)
        copy = np.array(array, dtype)
        is_plain = dtype is None and copy.dtype == np.float64 and not hasattr(array, "dtype")
        return self._core.constant(copy.astype(np.float32) if is_plain else copy)

    def output(self, name: str, value: Value) -> None:
        """Adds an output."""
        if name in self.outputs:
            raise InputError(f'the graph has an output "{name}" already')
        self.outputs[name] = self._own(name, value)

    def named(self, name: str, op: str = "layer") -> AbstractContextManager[None]:
        """What is added within this `with` goes by `name` in errors and profiles."""
        return named(self._core, name, op)

    def _check_new(self, name: str) -> None:
        if name in self.params._weights or name in self.inputs:
            raise InputError(f'the graph has an input or a weight "{name}" already')

    def _own(self, name: str, value: object) -> Value:
        if not isinstance(name, str):
            raise InputError(f"an output's name should be a string, not {name!r}")
        if not isinstance(value, Value) or value._held.graph is not self._core:
            raise InputError(f'the output "{name}" is not a value of this graph')
        return value

    def _finished(self) -> _core.Graph:
        self._core.set_outputs([(name, self._own(name, x)) for name, x in self.outputs.items()])
        return self._core

    def __str__(self) -> str:
        """The text IR, without the elements of large constants."""
        return self._finished().text()

    def __repr__(self) -> str:
        return f"<trivet.Graph ({', '.join(self.inputs)}) -> ({', '.join(self.outputs)})>"


def _is_plain_size(size: object) -> bool:
    if isinstance(size, _core.Size):
        return size == _core.Size(repr(size))
    return isinstance(size, int | np.integer) and bool(size >= 0)
