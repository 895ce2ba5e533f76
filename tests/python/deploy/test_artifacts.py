"""Saving, loading and pickling."""

import os
import pickle
import shutil
import signal
import sys
from pathlib import Path

import pytest
from deployment import run
from numpy.testing import assert_array_equal
from small_models import B, W, X, embedding, linear, normal, run_python

import trivet

ROW = normal(1, 1500)


@pytest.fixture
def artifact(tmp_path):
    trivet.compile(linear()).save(tmp_path / "linear.trivet")
    return tmp_path / "linear.trivet"


@pytest.mark.parametrize("executor", ["auto", "graph", "vm"])
def test_load(artifact, executor):
    model = trivet.load(artifact, executor=executor)
    assert model.inputs[0].shape == ("batch", 4)
    assert_array_equal(model(X), X @ W + B)


def test_a_loaded_model_survives_a_new_file(artifact):
    model = trivet.load(str(artifact))
    trivet.compile(embedding()).save(artifact)
    assert_array_equal(model(X), X @ W + B)
    assert trivet.load(artifact).inputs[0].name == "ids"


SAVE_OVER = """
import errno, os, resource, signal, sys, trivet
larger, path, limit = trivet.load(sys.argv[1]), sys.argv[2], sys.argv[3]
if limit == "kill":  # The system kills the process in the middle of its writing.
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
if limit != "disk":
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
try:
    larger.save(path)
except OSError as error:
    print(errno.errorcode[error.errno], os.listdir(os.path.dirname(path)), trivet.verify(path))
"""


@pytest.fixture
def larger(tmp_path_factory):
    path = tmp_path_factory.mktemp("larger") / "mlp.trivet"
    trivet.compile("zoo:mlp").save(path)
    return path


@pytest.mark.parametrize(("limit", "status"), [("kill", -signal.SIGXFSZ), ("quota", 0)])
def test_a_save_that_is_cut_short_leaves_the_earlier_file(artifact, larger, limit, status):
    earlier = artifact.read_bytes()
    result = run(sys.executable, "-c", SAVE_OVER, larger, artifact, limit)
    assert result.returncode == status, result.stderr
    assert limit == "kill" or result.stdout.startswith("EFBIG ['linear.trivet']")
    assert artifact.read_bytes() == earlier


def test_a_full_disk_leaves_the_earlier_file(artifact, larger, tmp_path):
    """The disk is a small tmpfs, which only the child sees."""
    (disk := tmp_path / "disk").mkdir()
    on_disk = ("unshare", "-rm", "sh", "-ec", 'mount -t tmpfs -o size=128k none "$0"; "$@"', disk)
    if run(*on_disk, "true").returncode != 0:
        pytest.skip("this machine gives a process no mounts of its own")
    copy = f"import shutil; shutil.copy({str(artifact)!r}, {str(disk)!r})"
    result = run(
        *on_disk, sys.executable, "-c", copy + SAVE_OVER, larger, disk / artifact.name, "disk"
    )
    assert result.stdout == "ENOSPC ['linear.trivet'] All checksums match.\n", result.stderr


@pytest.mark.parametrize("has_run", [False, True])
def test_a_small_model_survives_a_file_that_is_copied_over_it(artifact, larger, has_run):
    model = trivet.load(larger)
    inputs = model.sample_inputs()
    expected = (model if has_run else trivet.load(larger))(**inputs)
    shutil.copyfile(artifact, larger)
    assert_array_equal(model(**inputs), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model))(**inputs), expected)


@pytest.fixture
def mapped(tmp_path):
    """Two artifacts with the same code and other weights, which are too large to be copied."""
    paths = tmp_path / "live.trivet", tmp_path / "new.trivet"
    for seed, path in enumerate(paths):
        graph = trivet.Graph()
        graph.output(
            "y", graph.input("x", ROW.shape) @ graph.param("w", normal(1500, 1024, seed=seed))
        )
        trivet.compile(graph).save(path)
    return paths


def test_processes_share_a_large_artifact_even_after_an_update(mapped):
    model = trivet.load(mapped[0])
    mapped[1].rename(mapped[0])
    model(ROW)
    assert str(mapped[0]) in Path("/proc/self/maps").read_text()


def write_one_weight(live, _):
    with live.open("r+b") as file:
        file.seek(-100_000, os.SEEK_END)
        file.write(b"junk")


def copy_with_its_times(live, new):
    times = live.stat()
    shutil.copyfile(new, live)
    os.utime(live, ns=(times.st_atime_ns, times.st_mtime_ns))


@pytest.mark.parametrize("has_run", [False, True])
@pytest.mark.parametrize(
    "write",
    [
        write_one_weight,
        copy_with_its_times,
        lambda live, _: os.truncate(live, 0),
        lambda live, new: shutil.copyfile(new, live.rename(live.with_name("moved.trivet"))),
    ],
)
def test_a_large_artifact_that_is_written_over_never_answers(mapped, write, has_run):
    model = trivet.load(mapped[0])
    if has_run:
        model(ROW)
    write(*mapped)
    for use in (lambda: model(ROW), lambda: model.constants, lambda: pickle.dumps(model)):
        with pytest.raises(trivet.ModelError, match=r"live\.trivet.* was written over"):
            use()


@pytest.mark.parametrize(
    "change",
    [
        lambda live, new: new.rename(live),
        lambda live, _: live.unlink(),
        lambda live, _: live.write_bytes(live.read_bytes()),
    ],
)
def test_a_large_artifact_survives_what_leaves_its_bytes(mapped, change):
    model = trivet.load(mapped[0])
    expected = model(ROW)
    change(*mapped)
    assert_array_equal(model(ROW), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model))(ROW), expected)


def test_a_file_that_is_copied_over_running_kernels(mapped):
    script = """
        import os, shutil, sys, threading, numpy as np, trivet
        live, new = sys.argv[1:]
        first, x = open(live, "rb").read(), np.ones((1, 1500), "f")
        for _ in range(20):
            with open(live, "wb") as file:
                file.write(first)
            model = trivet.load(live)
            expected = model(x)
            (writer := threading.Thread(target=shutil.copyfile, args=(new, live))).start()
            try:
                while True:
                    assert (model(x) == expected).all()
            except trivet.ModelError:
                writer.join()
        model = trivet.load(live)
        expected = model(x)
        os.closerange(3, 256)
        assert (model(x) == expected).all()
        os.truncate(live, 0)
        print((model(x) == expected).all())
    """
    assert run_python(script, *mapped).split() == ["True"]


def test_a_handler_that_is_installed_after_a_compile_takes_no_precedence(mapped):
    script = """if True:
        import faulthandler, os, sys, trivet
        trivet.compile("zoo:mlp")
        faulthandler.enable()
        model = trivet.load(sys.argv[1])
        inputs = model.sample_inputs()
        os.truncate(sys.argv[1], 0)
        try:
            model.run(inputs)
        except trivet.ModelError:
            print("refused")
    """
    assert run_python(script, *mapped).split() == ["refused"]


def test_other_bus_errors_still_end_the_process(mapped):
    script = (
        "import mmap, os, resource, sys, trivet; model = trivet.load(sys.argv[1]);"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); file = open(sys.argv[2], 'r+b');"
        "own = mmap.mmap(file.fileno(), 0); file.truncate(0); own[0]"
    )
    assert run(sys.executable, "-c", script, *mapped).returncode == -signal.SIGBUS


@pytest.mark.parametrize("is_large", [False, True])
def test_damaged_weights_never_answer(larger, mapped, is_large):
    path = mapped[0] if is_large else larger
    content = bytearray(path.read_bytes())
    content[-100_000] ^= 1
    path.with_name("damaged.trivet").write_bytes(content)
    model = trivet.load(path.with_name("damaged.trivet"))
    name, first = next(iter(trivet.load(path).constants.items()))
    for use in (
        lambda: model.run(model.sample_inputs()),
        model.prepare,
        lambda: model.constants,
        lambda: pickle.loads(pickle.dumps(model)).prepare(),
    ):
        with pytest.raises(trivet.ModelError, match="damaged: its weights"):
            use()
    if not is_large:  # Its other constants would get a new checksum.
        with pytest.raises(trivet.ModelError, match="damaged: its weights"):
            model.with_constants({name: first})


def test_models_keep_their_own_kernels_when_descriptors_are_closed():
    script = """
        import os, numpy as np, trivet
        models = []
        for factor in range(2, 6):
            graph = trivet.Graph()
            graph.output("y", graph.input("x", (1,)) * factor)
            models.append(trivet.compile(graph))
            os.closerange(3, 256)
            print(int(models[-1](np.ones(1, "f"))[0]))
        os.closerange(3, 256)
        with open(os.devnull) as mine:
            models.clear()
            mine.read()  # No model has closed it in place of its own.
    """
    assert run_python(script).split() == ["2", "3", "4", "5"]


def test_a_pickle_needs_no_file(artifact):
    pickled = pickle.dumps(trivet.load(artifact))
    artifact.unlink()
    assert_array_equal(pickle.loads(pickled)(X), X @ W + B)


def test_only_compiling_loads_llvm(artifact):
    script = """
        import sys, trivet
        def has_llvm(): return "libLLVM" in open("/proc/self/maps").read()
        trivet.load(sys.argv[1])([[1.0, 2.0, 3.0, 4.0]])
        print(has_llvm())
        trivet.compile("zoo:mlp")
        print(has_llvm())
    """
    assert run_python(script, artifact).split() == ["False", "True"]
