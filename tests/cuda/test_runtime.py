"""The device runtime, on a GPU or on the mock."""

import csv
import functools
import gc
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from gpus import (
    OnGpu,
    call,
    calls,
    command,
    driver,
    fetch,
    needs_llvm,
    needs_mock,
    new_stream,
    read_capsule,
)
from numpy.testing import assert_array_equal
from small_models import TABLE, embedding, model, normal, run_python

import trivet

both_executors = pytest.mark.parametrize("executor", ["graph", "vm"])


@functools.cache
def lookup(executor="graph", target="cuda"):
    """Several kernels, with temporaries between them. Its arithmetic is exact."""
    graph = """g (int64[n] ids, float[n,4] x) => (float[n,4] y, float[n,4] rows) {
        rows = Gather(table, ids)
        twice = Add(x, x)
        y = Max(twice, rows)
    }"""
    return trivet.compile(model(graph, table=TABLE), target=target, executor=executor, opt_level=0)


def feed(n):
    return np.arange(n) * 7 % 10, normal(n, 4, seed=n)


def check(outputs, ids, x):
    assert_array_equal(outputs[0], np.maximum(2 * x, TABLE[ids]))
    assert_array_equal(outputs[1], TABLE[ids])


@pytest.fixture
def artifact(tmp_path):
    lookup().save(tmp_path / "lookup.trivet")
    return tmp_path / "lookup.trivet"


@both_executors
def test_host_arrays_of_any_size(executor):
    for n in (3, 0, 1, 3000, 3, 17, 0):
        check(lookup(executor)(*feed(n)), *feed(n))


@both_executors
def test_tensors_on_the_gpu_give_outputs_there_that_later_runs_leave_alone(executor):
    feeds = [(ids, x + shift) for shift, (ids, x) in enumerate([feed(5)] * 3)]
    kept = [lookup(executor)(OnGpu(ids), OnGpu(x)) for ids, x in feeds]
    for outputs, inputs in zip(kept, feeds, strict=True):
        check([fetch(output) for output in outputs], *inputs)


@pytest.mark.parametrize(
    "place",
    [
        lambda ids, x: (ids, OnGpu(x)),
        lambda ids, x: (OnGpu(ids, offset=8), OnGpu(x, offset=4)),
        lambda ids, x: (OnGpu(ids.astype(np.int32)), OnGpu(x.astype(np.float64))),
    ],
    ids=["one on the host", "not aligned", "other types"],
)
def test_inputs_that_need_a_copy(place):
    check([fetch(output) for output in lookup()(*place(*feed(9)))], *feed(9))


class LikeTorchTensor(OnGpu):
    is_cuda = True
    detach = resolve_neg = contiguous = lambda self: self

    def get_device(self):
        return self.gpu


def test_runs_follow_pytorchs_stream(monkeypatch):
    """With the little of PyTorch that a call uses, since the whole of it needs a real GPU."""
    torch = SimpleNamespace(Tensor=LikeTorchTensor, from_dlpack=lambda capsule: capsule)
    torch.utils = SimpleNamespace(dlpack=SimpleNamespace(to_dlpack=lambda x: x.__dlpack__(1)))
    monkeypatch.setitem(sys.modules, "torch", torch)

    for stream in (new_stream(), new_stream()):
        torch._C = SimpleNamespace(_cuda_getCurrentRawStream=lambda gpu, current=stream: current)
        inputs = [LikeTorchTensor(x, stream=stream) for x in feed(6)]
        check([read_capsule(output) for output in lookup()(*inputs)], *feed(6))


def test_inputs_on_a_gpu_that_are_refused():
    ids, x = feed(4)
    with pytest.raises(trivet.InputError, match=r'"x" lies on a GPU, where it must be dense'):
        lookup()(ids, OnGpu(x.T))
    with pytest.raises(trivet.InputError, match='"x" lies on cuda:5, but the model runs on cuda:0'):
        lookup()(ids, OnGpu(x, gpu=5))
    with pytest.raises(trivet.InputError, match='"x" has elements of a type that Trivet lacks'):
        lookup()(ids, OnGpu(x.astype(np.complex64)))


@needs_llvm
def test_a_model_for_the_cpu_refuses_the_gpu():
    with pytest.raises(trivet.InputError, match='"ids" lies on cuda:0, but the model runs on cpu'):
        trivet.compile(embedding())(OnGpu(np.arange(2)))
    with pytest.raises(trivet.InputError, match='compile it for the target "cuda"'):
        trivet.compile(embedding(), device="cuda:0")


def test_params_may_lie_on_the_gpu():
    compiled = trivet.compile(embedding(), target="cuda", params={"table": OnGpu(TABLE + 1)})
    assert_array_equal(compiled(np.arange(3)), TABLE[:3] + 1)


def test_a_graphs_weights_and_constants_may_lie_on_the_gpu():
    graph = trivet.Graph()
    x = graph.input("x", TABLE.shape)
    graph.output("y", x * graph.param("w", OnGpu(TABLE)) + graph.constant(OnGpu(TABLE + 1)))
    y = trivet.compile(graph, target="cuda")(np.ones_like(TABLE))
    assert_array_equal(y, TABLE + (TABLE + 1))


@both_executors
def test_an_index_out_of_range_is_an_error_and_the_model_lives_on(executor):
    ids, x = feed(300)
    ids[290] = 12
    with pytest.raises(trivet.InputError, match=r"Gather.*index 12 is out of range .* of 10"):
        lookup(executor)(ids, x)
    check(lookup(executor)(*feed(300)), *feed(300))


@both_executors
def test_threads_share_a_model(executor):
    compiled = lookup(executor)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: check(compiled(*feed(n)), *feed(n)), range(150)))


def test_the_vm_loops_and_reads_sizes():
    graph = """g (int64 count, float[4] x) => (float[4] last, float[?,4] all, int64[2,?] places) {
        last, all = Loop(count, , x) <body = b (int64 i, bool go, float[4] h)
                => (bool on, float[4] k, float[4] row) {
            on = Identity(go)
            k = Neg(h)
            row = Relu(h)
        }>
        places = NonZero(all)
    }"""
    compiled = trivet.compile(model(graph), target="cuda")
    x = np.array([1, -2, 3, 0], np.float32)
    for count in (1, 41, 2):
        last, rows, places = compiled(np.array(count), x)
        expected = np.maximum(x * (-1) ** np.arange(count)[:, None], 0)
        assert_array_equal(last, x * (-1) ** count)
        assert_array_equal(rows, expected)
        assert_array_equal(places, np.nonzero(expected))


@needs_mock
def test_a_warm_run_on_the_gpu_is_one_launch_and_one_wait():
    inputs = [OnGpu(x) for x in feed(8)]
    call("cuCtxSynchronize")
    for _ in range(2):  # The second finds the memory that the first's outputs have left.
        lookup()(*inputs)
    made = ("cuGraphLaunch", "cuStreamSynchronize")
    others = ("cuMemAllocAsync", "cuMemcpyAsync", "cuLaunchKernel", "cuGraphCreate")
    names = (*made, *others, "cuGraphExecKernelNodeSetParams_v2", "cuCtxSynchronize")
    before = {name: calls(name) for name in names}
    lookup()(*inputs)
    assert {name: calls(name) - before[name] for name in names} == {
        name: int(name in made) for name in names
    }


@needs_mock
def test_a_model_gives_its_memory_back_but_for_outputs_in_use(artifact):
    ids, x = feed(64)
    inputs = OnGpu(ids), OnGpu(x)
    gc.collect()
    call("cuCtxSynchronize")
    before = driver.mock_bytes()
    rows = trivet.load(artifact)(*inputs)[1]
    assert driver.mock_bytes() == before + x.nbytes
    assert_array_equal(fetch(rows), TABLE[ids])
    del rows
    assert driver.mock_bytes() == before


@both_executors
def test_a_full_gpu_is_a_memory_error_and_the_model_lives_on(executor):
    graph = "g (float[n,1] a, float[1,n] b) => (float[n,n] y) { y = Add(a, b) }"
    compiled = trivet.compile(model(graph), target="cuda", executor=executor)
    with pytest.raises(MemoryError):
        compiled(normal(500_000, 1), normal(1, 500_000))  # A terabyte.
    assert_array_equal(compiled(normal(3, 1), normal(1, 3)), normal(3, 1) + normal(1, 3))


@needs_mock
def test_spare_memory_is_freed_when_the_gpu_is_full(artifact, monkeypatch):
    compiled = trivet.load(artifact)
    large, small = ([OnGpu(x) for x in feed(n)] for n in (4096, 2048))
    compiled(*large)
    OnGpu(TABLE, stream=new_stream())  # Another stream is busy, and might read those outputs.
    monkeypatch.setenv("MOCK_MEMORY", str(driver.mock_bytes()))
    check([fetch(output) for output in compiled(*small)], *feed(2048))


@needs_mock
def test_a_choice_of_gpus(artifact):
    with pytest.raises(trivet.DeviceError, match=r"cuda:sm_90.*Mock 75 is too old"):
        trivet.load(artifact, device="cuda:1")(*feed(2))
    second = pickle.loads(pickle.dumps(trivet.compile(embedding(), target="cuda", device="cuda:1")))
    assert second.device == "cuda:1"
    assert trivet.verify(second, {"ids": np.arange(3)}, expected={"y": TABLE[:3]})


@needs_mock
@needs_llvm
def test_several_targets(tmp_path):
    targets = ["cpu", "cuda:sm_80", "cuda:sm_120", "cuda:sm_90"]
    trivet.compile(embedding(), target=targets).save(path := tmp_path / "multi_target.trivet")
    cpu = trivet.compile(embedding()).target
    for device, target in ((None, "cuda:sm_90"), ("cpu", cpu)):
        loaded = pickle.loads(pickle.dumps(trivet.load(path, device=device)))
        assert loaded.target == target
        assert_array_equal(loaded([3, 1]), TABLE[[3, 1]])

    (tmp_path / "pickle").write_bytes(pickle.dumps(trivet.load(path)))
    script = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb'))([3]).shape)"
    without_driver = {**os.environ, "LD_LIBRARY_PATH": ""}
    command = [sys.executable, "-c", script, tmp_path / "pickle"]
    assert subprocess.check_output(command, env=without_driver) == b"(1, 4)\n"


def test_a_newer_gpu_runs_the_ptx():
    check(lookup(target="cuda:sm_75")(*feed(5)), *feed(5))


@needs_mock
@pytest.mark.parametrize(("target", "runs"), [("sm_75", True), ("sm_86", True), ("sm_90", False)])
def test_a_newer_gpu_may_lack_the_shared_memory(target, runs, tmp_path):
    graph = "g (float[64,2048] x) => (float[64,512] y) { y = MatMul(x, w) }"
    trivet.compile(model(graph, w=normal(2048, 512)), target=f"cuda:{target}").save(tmp_path / "m")
    done = command("run", tmp_path / "m", MOCK_GPUS="120")
    assert (done.returncode == 0) == runs, done.stderr
    assert runs or "shared memory, which the Mock 120 lacks" in done.stderr


def test_devices_that_are_refused(artifact):
    with pytest.raises(trivet.DeviceError, match='there is no GPU "cuda:99"'):
        trivet.load(artifact, device="cuda:99")(*feed(2))
    with pytest.raises(trivet.InputError, match='compile it for the target "cpu"'):
        trivet.load(artifact, device="cpu")
    for name in ("gpu", "cuda:", "cuda:-1", "cuda:1x", "cuda:99999999999"):
        with pytest.raises(trivet.InputError, match="unknown device"):
            trivet.load(artifact, device=name)


def test_without_a_gpu_or_a_driver_an_artifact_can_only_be_inspected(artifact, tmp_path):
    no_gpu = {"MOCK_GPUS": "", "CUDA_VISIBLE_DEVICES": ""}
    assert "cuda:sm_" in command("inspect", artifact, "--dim", "n=2", **no_gpu).stdout
    assert "driver finds no GPU" in command("run", artifact, "--dim", "n=2", **no_gpu).stderr
    (tmp_path / "libcuda.so.1").touch()
    path = os.pathsep.join([str(tmp_path), os.environ.get("LD_LIBRARY_PATH", "")])
    failed = command("run", artifact, "--dim", "n=2", LD_LIBRARY_PATH=path)
    assert "needs NVIDIA's driver" in failed.stderr
    assert "libcuda.so.1" in failed.stderr


def test_a_forked_process_gets_an_error(artifact):
    script = """
        import os, sys, trivet
        model = trivet.load(sys.argv[1])
        inputs = model.sample_inputs({"n": 2})
        model.run(inputs)
        if os.fork() == 0:
            try:
                model.run(inputs)
            except trivet.DeviceError as error:
                print(error)
            del model
            sys.exit()
        assert os.wait()[1] == 0
        model.run(inputs)
    """
    assert "was forked from one that had used CUDA" in run_python(script, artifact)


def test_bench_shows_each_case_its_own_device_memory(artifact, tmp_path):
    quickly = ("--repeat", 1, "--min-repeat-ms", 0, "--csv", tmp_path / "c")
    done = command("bench", artifact, "--dim", "n=8192,1", *quickly)
    assert "GPU MiB" in done.stdout, done.stderr
    large, small = csv.DictReader((tmp_path / "c").read_text().splitlines())
    assert float(large["device_memory"]) - float(small["device_memory"]) >= 3 * 8192 * 16 / 2**20
    assert float(small["latency"]) > 0


@both_executors
def test_a_profile_has_the_gpus_times_and_no_limits(executor, tmp_path):
    profile = lookup(executor).profile(dims={"n": 8})
    assert len(profile.launches) >= 3
    assert all(launch.calls == 1 for launch in profile.launches)
    assert all(launch.time > 0 and launch.limit_share == 0 for launch in profile.launches)
    assert profile.limits.gflops == profile.limits.gbps == 0
    assert "of limit" not in str(profile)
    profile.save_html(tmp_path / "page.html")
    assert '"gpu":""' not in (tmp_path / "page.html").read_text()


def test_verify(artifact):
    assert trivet.verify(embedding(), dims={"n": 5}, target="cuda")
    ids, x = feed(3)
    assert trivet.verify(artifact, {"ids": ids, "x": x}, expected={"rows": TABLE[ids]})
    assert not trivet.verify(artifact, {"ids": ids, "x": x}, expected={"rows": x})
