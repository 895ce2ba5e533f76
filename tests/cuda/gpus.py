"""What the tests know of the driver: NVIDIA's, or the mock if that is on LD_LIBRARY_PATH."""

import ctypes
import math
import os
import subprocess
import sys
import textwrap
from ctypes import byref, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import pytest
import small_models

from trivet._devices import is_usable

try:
    driver = ctypes.CDLL("libcuda.so.1")
except OSError:
    pytest.skip("needs NVIDIA's driver, or its mock", allow_module_level=True)

IS_MOCK = hasattr(driver, "mock_calls")
needs_mock = pytest.mark.skipif(not IS_MOCK, reason="needs the mock")
needs_llvm = pytest.mark.skipif(not is_usable("cpu"), reason="needs LLVM, which a bundle lacks")


def calls(function):
    """How often the mock's function has been called."""
    return driver.mock_calls(function.encode())


def _status(function, *arguments):
    context = c_void_p()
    assert driver.cuInit(0) == 0
    assert driver.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
    assert driver.cuCtxPushCurrent_v2(context) == 0
    status = getattr(driver, function)(*arguments)
    assert driver.cuCtxPopCurrent_v2(byref(context)) == 0
    return status


def call(function, *arguments):
    """Calls the driver in the first GPU's primary context."""
    assert _status(function, *arguments) == 0


def is_busy(stream):
    return _status("cuStreamQuery", c_void_p(stream)) != 0


def command(*arguments, **environment):
    words = ["trivet", *map(str, arguments)]
    return subprocess.run(words, env=os.environ | environment, capture_output=True, text=True)


def run_script(script, *arguments, **environment):
    """What a script prints in a process of its own, which may import these helpers."""
    helpers = [str(Path(file).parent) for file in (__file__, small_models.__file__)]
    environment["PYTHONPATH"] = os.pathsep.join([os.environ.get("PYTHONPATH", "."), *helpers])
    words = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    done = subprocess.run(words, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def new_stream():
    stream = c_void_p()
    call("cuStreamCreate", byref(stream), 1)
    return stream.value


def _copy(to, source, size, stream=None):
    call("cuMemcpyAsync", c_void_p(to), c_void_p(source), c_size_t(size), c_void_p(stream))


class _Header(ctypes.Structure):
    """The start of DLPack's DLTensor."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(c_int64)),
    )

    @classmethod
    def of(cls, capsule):
        prototype = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)
        pointer_of = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))
        return cls.from_address(pointer_of(capsule, b"dltensor"))


_sources = []  # The mock reads them only when a copy's turn comes.


class OnGpu:
    """A copy of an array, which speaks DLPack. The copying may still wait in its stream."""

    def __init__(self, array, offset=0, gpu=0, stream=None):
        self.array, self.gpu = array, gpu
        _sources.append(array)
        memory = c_void_p()
        call("cuMemAlloc_v2", byref(memory), c_size_t(offset + array.nbytes))
        self.address = memory.value + offset
        _copy(self.address, array.ctypes.data, array.nbytes, stream)

    def __dlpack_device__(self):
        return 2, self.gpu

    def __dlpack__(self, stream=None):
        assert stream == 1  # DLPack's name for the default stream.
        capsule = self.array.__dlpack__()
        header = _Header.of(capsule)
        header.data = self.address
        header.device_type, header.device_id = self.__dlpack_device__()
        return capsule


def fetch(floats):
    """The float32 elements of something on the first GPU that speaks DLPack."""
    assert floats.__dlpack_device__() == (2, 0)
    return read_capsule(floats.__dlpack__(stream=1))


def start_reading(capsule, stream):
    """An array that gets the float32 elements, once the stream comes to that."""
    header = _Header.of(capsule)
    shape = header.shape[: header.ndim]
    array = np.empty(shape, np.float32)
    _copy(array.ctypes.data, header.data, 4 * math.prod(shape), stream)
    return array


def read_capsule(capsule):
    array = start_reading(capsule, None)
    call("cuStreamSynchronize", None)
    return array


def address_in(capsule):
    return _Header.of(capsule).data
