"""Calling a model: the arrays that go in and come out, and timing it."""

import statistics
import sys
import tracemalloc
from collections import UserDict

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from small_models import TABLE, B, W, X, embedding, identity, linear, sum_and_difference

import trivet

Y = X @ W + B


@pytest.fixture(scope="module")
def model():
    return trivet.compile(linear())


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def test_ways_to_call():
    model = trivet.compile(sum_and_difference())
    a, b = np.float32([1, 2]), np.float32([10, 20])
    named = model.run({"a": a, "b": b})
    assert list(named) == ["sum", "difference"]
    for outputs in (tuple(named.values()), model(b, a), model(b, a=a), model(a=a, b=b)):
        assert isinstance(outputs, tuple)
        assert_array_equal(outputs, [[11, 22], [9, 18]])


def test_any_mapping(model):
    assert_array_equal(model.run(UserDict(x=X))["y"], Y)


@pytest.mark.parametrize(
    "disguise",
    [
        read_only,
        misaligned,
        np.asfortranarray,
        memoryview,
        OnlyDLPack,
        pytest.param(lambda x: OnlyDLPack(np.asfortranarray(x)), id="strided DLPack"),
        pytest.param(lambda x: np.repeat(x, 2, axis=1)[:, ::2], id="strided"),
        pytest.param(lambda x: x[::-1].copy()[::-1], id="reversed"),
        pytest.param(lambda x: x.astype(x.dtype.newbyteorder()), id="byte-swapped"),
        pytest.param(lambda x: x.astype(x.dtype.newbyteorder("<")), id="explicit byte order"),
        pytest.param(lambda x: x.astype(np.float64), id="float64"),
        pytest.param(lambda x: x.tolist(), id="list"),
    ],
)
def test_kinds_of_arrays(model, disguise):
    output = model(disguise(X))
    assert type(output) is np.ndarray
    assert_array_equal(output, Y, strict=True)


def test_broadcast_input(model):
    assert_array_equal(model(np.broadcast_to(X[0], (2, 4))), [Y[0], Y[0]])


@pytest.mark.parametrize("dtype", [np.dtype(letter) for letter in "?bhilBHILfd"], ids=str)
def test_element_types(dtype):
    x = np.array([0, 1, 100]).astype(dtype)
    assert_array_equal(trivet.compile(identity(dtype, [3]))(x), x, strict=True)


def test_scalar():
    output = trivet.compile(identity("float32", []))(np.float32(7))
    assert_array_equal(output, np.array(7, np.float32), strict=True)


def test_empty(model):
    assert model(X[:0]).shape == (0, 3)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "longlong"])
def test_integers_of_another_width(dtype):
    assert_array_equal(trivet.compile(embedding())(np.array([9, 0], dtype)), TABLE[[9, 0]])


@pytest.mark.parametrize(
    ("disguise", "copies"),
    [(np.asarray, 0), (read_only, 0), (OnlyDLPack, 0), (torch.from_numpy, 0), (misaligned, 1)],
)
def test_dense_inputs_are_not_copied(model, disguise, copies):
    array = np.ones((250_000, 4), np.float32)
    x = disguise(array)
    tracemalloc.start()
    model(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak // array.nbytes == copies


@pytest.mark.parametrize(
    "tensor",
    [torch.tensor(X), torch.tensor(X, requires_grad=True), torch.tensor(X.T.copy()).T],
    ids=["dense", "requires_grad", "transposed"],
)
def test_torch_in_torch_out(model, tensor):
    for output in (model(tensor), model.run({"x": tensor})["y"]):
        assert torch.equal(output, torch.tensor(Y))


def test_outputs_are_the_callers_own():
    model = trivet.compile(identity("float32", X.shape))
    first, second = model(X), model(-X)
    del model
    second += 1
    assert_array_equal(first, X)
    assert_array_equal(second, 1 - X)
    assert not np.shares_memory(first, X)


def test_inputs_are_let_go(model):
    x = X.copy()
    references = sys.getrefcount(x)
    model(x)
    with pytest.raises(trivet.InputError):
        model(x, z=x)
    assert sys.getrefcount(x) == references


def test_sample_inputs_are_seeded_and_in_range():
    model = trivet.compile(embedding())
    ids = model.sample_inputs({"n": 200})["ids"]
    assert_array_equal(ids, model.sample_inputs({"n": 200})["ids"])
    assert_array_equal(model(ids), TABLE[ids])


@pytest.mark.parametrize(
    "sizes", [{"inputs": {"x": X}}, {"dims": {"batch": 2}}], ids=["inputs", "dims"]
)
def test_benchmark(model, sizes):
    timed = model.benchmark(**sizes, repeat=5, min_repeat_ms=1)
    assert len(timed.results) == 5
    assert timed.min == min(timed.results) > 0
    assert timed.median == statistics.median(timed.results)
    assert timed.mean == pytest.approx(statistics.mean(timed.results))
    assert timed.peak_memory > 1 << 20
