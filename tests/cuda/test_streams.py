"""Trivet beside other streams: it neither spoils what they read, nor waits for them."""

import gc
from ctypes import c_void_p

import numpy as np
import pytest
from gpus import (
    OnGpu,
    call,
    calls,
    driver,
    fetch,
    is_busy,
    needs_mock,
    new_stream,
    run_script,
    start_reading,
)
from numpy.testing import assert_array_equal
from small_models import model, normal

import trivet

pytestmark = needs_mock
both_executors = pytest.mark.parametrize("executor", ["graph", "vm"])


@pytest.fixture(autouse=True)
def idle_gpu():
    gc.collect()
    call("cuCtxSynchronize")


def negation(executor="graph"):
    graph = "g (float[n] x) => (float[n] y) { t = Neg(x) y = Max(t, t) }"
    return trivet.compile(model(graph), target="cuda", executor=executor, opt_level=0)


def filled(value, size=4):
    return np.full(size, value, np.float32)


class Readers:
    """Another stream, whose reads of outputs stay under way until they are checked."""

    def __init__(self):
        self.stream = new_stream()
        self.reads = []

    def read(self, output, expected):
        # As in PyTorch, the stream that takes the tensor is not the one that reads it.
        self.reads.append((start_reading(output.__dlpack__(stream=1), self.stream), expected))

    def check(self):
        call("cuStreamSynchronize", c_void_p(self.stream))
        for found, expected in self.reads:
            assert_array_equal(found, expected)


def check_dropped_outputs(executor="graph", runs=5):
    negate, readers = negation(executor), Readers()
    for value in range(runs):
        readers.read(negate(OnGpu(filled(value))), -value)
    last = negate(OnGpu(filled(7)))
    del negate
    readers.read(last, -7)
    del last
    was_busy = is_busy(readers.stream)
    assert_array_equal(negation()(filled(8)), -8)
    readers.check()
    return was_busy


@both_executors
def test_a_dropped_output_stays_whole_for_another_stream_and_is_then_freed(executor):
    held = driver.mock_bytes()
    assert check_dropped_outputs(executor)
    assert driver.mock_bytes() == held + 6 * filled(0).nbytes  # The inputs.


@pytest.mark.parametrize("machine", [{"MOCK_DRIVER": "12030"}, {"MOCK_POOLS": "0"}])
def test_so_it_does_without_fences_or_without_pools(machine):
    run_script("import test_streams; test_streams.check_dropped_outputs(runs=150)", **machine)


def test_memory_serves_again_once_its_readers_are_done():
    negate, readers, x = negation(), Readers(), OnGpu(filled(1))
    for _ in range(3):
        readers.read(negate(x), -1)
    readers.check()
    before = calls("cuMemAllocAsync")
    for _ in range(3):
        assert_array_equal(fetch(negate(x)), -1)
    assert calls("cuMemAllocAsync") == before


@pytest.mark.parametrize(("size", "runs", "most"), [(4, 200, 70), (2049, 5, 4)])
def test_a_stream_that_never_ends_takes_only_so_much_memory(size, runs, most):
    graph = "g (double[n,1] x) => (double[n,n] y) { t = Transpose(x) y = Add(x, t) }"
    outer, x = trivet.compile(model(graph), target="cuda"), OnGpu(np.ones((size, 1)))
    outer(x)
    stream, before = new_stream(), calls("cuMemAllocAsync")
    for _ in range(runs):
        call("cuMemsetD8Async", c_void_p(x.address), 0, c_void_p(4), c_void_p(stream))
        outer(x)
    assert calls("cuMemAllocAsync") - before < most


def check_no_wait(executor="graph"):
    other = new_stream()
    pending = OnGpu(filled(0), stream=other)
    negate = negation(executor)
    for size in (1, 3000, 100_000, *range(2, 80)):  # Arenas grow, and old graphs go.
        assert_array_equal(negate(filled(1, size)), -1)
    negate.profile(dims={"n": 4})
    del negate
    assert is_busy(other)
    call("cuStreamSynchronize", c_void_p(other))
    assert_array_equal(fetch(pending), 0)


@both_executors
def test_loading_running_and_dropping_a_model_wait_for_no_other_stream(executor):
    check_no_wait(executor)


def test_nor_does_an_input_of_another_type():
    OnGpu(filled(0), stream=(other := new_stream()))
    assert_array_equal(fetch(negation()(OnGpu(np.ones(3)))), -1)
    assert is_busy(other)


def test_nor_does_a_model_with_the_oldest_driver():
    run_script("import test_streams; test_streams.check_no_wait()", MOCK_DRIVER="12030")


def test_the_vms_scratch_memory_may_grow_under_a_launch():
    graph = """g (float[4096] a, float[5000] b)
            => (float[2] x, int64[2] i, float[2] y, int64[2] j) {
        x, i = TopK(a, k)
        y, j = TopK(b, k)
    }"""
    a, b = normal(4096), normal(5000)
    x, _, y, _ = trivet.compile(model(graph, k=np.array([2])), target="cuda", executor="vm")(a, b)
    assert_array_equal(x, np.sort(a)[:-3:-1])
    assert_array_equal(y, np.sort(b)[:-3:-1])
