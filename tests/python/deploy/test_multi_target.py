"""One artifact for a list of targets."""

import pickle
import platform
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from small_models import B, W, X, linear, model, normal

import trivet

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the targets are x86's")

TARGETS = ["cpu:neon", "cpu:sse", "cpu:avx512", "cpu:avx2"]
TABLE, DENSE = normal(4000, 64), normal(64, 96, seed=1)


def lookup():
    graph = "g (int64[n] ids) => (float[n,96] y) { rows = Gather(table, ids) y = MatMul(rows, w) }"
    return model(graph, table=TABLE, w=DENSE)


@pytest.fixture(scope="module")
def artifact(tmp_path_factory):
    path = tmp_path_factory.mktemp("multi_target") / "lookup.trivet"
    trivet.compile(lookup(), target=TARGETS).save(path)
    return path


def test_load_picks_the_best_that_runs(artifact):
    loaded = trivet.load(artifact)
    assert loaded.targets == ("cpu:avx512", "cpu:avx2", "cpu:neon", "cpu:sse")
    assert loaded.target == trivet.compile(linear()).target
    ids = np.arange(0, 4000, 99)
    assert_allclose(loaded(ids), TABLE[ids] @ DENSE, atol=1e-4)
    assert_array_equal(loaded(ids), trivet.compile(lookup(), target=loaded.target)(ids))
    assert pickle.loads(pickle.dumps(loaded)).targets == loaded.targets
    assert trivet.verify(artifact)


def test_equal_weights_are_stored_once(artifact):
    assert artifact.read_bytes().count(TABLE.tobytes()) == 1
    assert artifact.stat().st_size < 1.2 * TABLE.nbytes


def test_new_constants_keep_only_the_target_that_they_fit(artifact):
    loaded = trivet.load(artifact)
    rebuilt = loaded.without_constants().with_constants(loaded.constants)
    assert rebuilt.targets == (loaded.target,)
    assert_array_equal(rebuilt([5, 3999]), loaded([5, 3999]))


def test_a_gpu_that_is_absent_is_passed_over():
    if Path("/proc/driver/nvidia").exists():
        pytest.skip("this machine has a GPU")
    both = trivet.compile(linear(), target=["cpu:sse", "cuda:sm_80"])
    assert (both.targets, both.device) == (("cuda:sm_80", "cpu:sse"), "cpu")
    assert_array_equal(both(X), X @ W + B)


def test_a_cpu_that_fits_none_is_refused_by_name():
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1].strip()
    with pytest.raises(trivet.DeviceError, match='"cpu:neon" and needs aarch64') as refusal:
        trivet.compile(linear(), target=["cpu:neon"]).prepare()
    assert name in str(refusal.value)


def test_targets_for_the_same_processors_count_once():
    names = ["cpu:znver3", "cpu:sse", "cpu:avx2", "cpu:sse"]
    assert trivet.compile(linear(), target=names).targets == ("cpu:znver3", "cpu:sse")


def test_the_cache_tells_lists_apart():
    for names in (["cpu:sse"], ["cpu:sse", "cpu:neon"], ["cpu:neon"], ["cpu:sse"]):
        assert trivet.compile(linear(), target=names).targets == tuple(names)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ([], "or a list of names"),
        (["cpu", 3], "or a list of names"),
        (["cpu", "cpu:vax"], 'unknown target "cpu:vax"'),
        ("cpu,", 'unknown target ""'),
        ("", 'unknown target ""'),
    ],
)
def test_a_wrong_list(target, message):
    with pytest.raises(trivet.InputError, match=message):
        trivet.compile(linear(), target=target)


def test_the_command(tmp_path):
    def command(*args):
        return subprocess.run(["trivet", *args], cwd=tmp_path, capture_output=True, text=True)

    (tmp_path / "m.onnx").write_bytes(linear().SerializeToString())
    source = ("m.onnx", "--target", "cpu:neon, cpu:sse")
    assert command("compile", *source, "-o", "m.trivet").returncode == 0
    shown = command("inspect", "m.trivet").stdout
    assert re.search(r"target +cpu:sse\nall targets +cpu:neon cpu:sse\n", shown)
    assert command("verify", *source, "--dim", "batch=2").returncode == 0
    assert "several targets" in command("compile", *source, "--emit", "asm").stderr


def test_a_session_takes_one_target():
    with pytest.raises(trivet.InputError, match="takes one target"):
        trivet.InferenceSession(linear().SerializeToString(), target=["cpu:sse", "cpu:neon"])
