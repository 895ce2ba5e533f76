"""Tells whether weights have changed since they were packed, without reading them all."""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from typing import Any

_SAMPLE_BYTES = 64


class Stamp:
    """The state of some tensors. `on_death` is called when one of them is freed."""

    def __init__(self, tensors: Sequence[Any], on_death: Callable[[], object]) -> None:
        self._watchers = [weakref.ref(x, lambda _: on_death()) for x in tensors]
        # While these live, no other tensor can come to lie at the same address.
        self._memory = [x.untyped_storage() for x in tensors]
        self._marks = _marks(tensors)
        # A write through `.data`, and a batch norm's update of its statistics, leave the version
        # as it was. Both change nearly all elements, so that a few are enough to show it.
        self._samples = [sample for x in tensors if x.is_cpu for sample in _samples(x)]
        self._content = b"".join(self._samples)

    def matches(self, tensors: Sequence[Any]) -> bool:
        # In this order, since the samples are valid only while the addresses are.
        return self._marks == _marks(tensors) and self._content == b"".join(self._samples)

    def changes(self, tensors: Sequence[Any]) -> list[bool]:
        """For each tensor, whether its address or its version has changed."""
        return [old != new for old, new in zip(self._marks, _marks(tensors), strict=True)]


def _marks(tensors: Sequence[Any]) -> list[tuple[int, int]]:
    return [(x.data_ptr(), x._version) for x in tensors]


def _samples(x: Any) -> list[memoryview]:
    """Windows on the start, the middle and the end of a tensor's memory."""
    storage = x.untyped_storage()
    size = min(x.nbytes, storage.data_ptr() + storage.nbytes() - x.data_ptr())
    if size <= 0:
        return []
    whole = memoryview((ctypes.c_char * size).from_address(x.data_ptr())).cast("B")
    last = max(size - _SAMPLE_BYTES, 0)
    return [whole[start : start + _SAMPLE_BYTES] for start in {0, last // 2, last}]
