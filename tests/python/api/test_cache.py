"""The compile cache: what it tells apart, its bounds, and its folder."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from small_models import B, W, X, linear, model, normal, run_python

import trivet


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch):
    for variable in ("TRIVET_CACHE_DIR", "TRIVET_CACHE_DIR_MB", "TRIVET_CACHE_MB"):
        monkeypatch.delenv(variable, raising=False)
    trivet.clear_cache()


def counts():
    return trivet.cache_info()[:2]


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def product(weights):
    graph = trivet.Graph()
    graph.output("y", graph.input("x", ("n", len(weights))) @ graph.param("w", weights))
    return graph


def test_an_equal_model_is_compiled_once():
    for source in (linear(), linear().SerializeToString(), trivet.import_model(linear())):
        assert_array_equal(trivet.compile(source)(X), X @ W + B)
    assert_array_equal(trivet.compile(linear(), executor="vm")(X), X @ W + B)
    trivet.compile(linear(), cache=False)
    assert counts() == (3, 1)


def test_every_option_tells_models_apart():
    choices = [
        {},
        {"dims": {"batch": 2}},
        {"shapes": {"x": ("rows", 4)}},
        {"params": {"b": -B}},
        {"keep_inputs": ["b"]},
        {"target": "cpu:sse"},
        {"target": "cpu:neon"},
        {"opt_level": 1},
        {"precision": "fp16"},
        {"fast_math": True},
    ]
    for options in choices:
        trivet.compile(linear(), **options)
    assert counts() == (0, len(choices))


def test_a_weight_changed_in_place_is_seen():
    weights, x = normal(300, 300), normal(2, 300)
    graph = product(weights)
    for _ in range(2):
        assert_allclose(trivet.compile(graph, params={"w": weights})(x), x @ weights, atol=1e-3)
        weights[150, 150] += 100
    assert counts() == (0, 2)


def test_a_weight_inside_a_branch_is_seen():
    text = """g (float[2,4] x, bool c) => (float[2,3] y) { y = If(c) <
        then_branch = t () => (float[2,3] a) { a = MatMul(x, w) },
        else_branch = e () => (float[2,3] b) { b = MatMul(x, v) }> }"""
    for weights in (W, -W):
        compiled = trivet.compile(model(text, w=weights, v=W))
        assert_array_equal(compiled(X, np.array(True)), X @ weights)


def test_a_rewritten_file_is_seen(tmp_path):
    text = "g (float[n,4] x) => (float[n,3] y) { y = MatMul(x, w) }"
    for weights in (W, -W):
        (tmp_path / "m.onnx").write_bytes(model(text, w=weights).SerializeToString())
        assert_array_equal(trivet.compile(tmp_path / "m.onnx", cache_dir=tmp_path)(X), X @ weights)


def test_the_least_recently_used_goes_first(monkeypatch):
    monkeypatch.setenv("TRIVET_CACHE_MB", "1")
    a, b, c = (product(normal(320, 320, seed=seed)) for seed in range(3))  # 400 KiB each.
    for graph in (a, b, a, c, a, b):
        trivet.compile(graph)
    trivet.compile(product(normal(600, 600)))
    hits, misses, entries, size, limit = trivet.cache_info()
    assert (hits, misses, entries, limit) == (2, 5, 2, 2**20)
    assert size <= limit


@pytest.mark.parametrize("variable", ["TRIVET_CACHE_MB", "TRIVET_CACHE_DIR_MB"])
def test_a_bound_that_is_no_number(variable, tmp_path, monkeypatch):
    monkeypatch.setenv(variable, "much")
    with pytest.raises(trivet.InputError, match=f'{variable} is "much"'):
        trivet.compile(linear(), cache_dir=tmp_path)


def test_large_weights_are_shared_while_a_model_lives_and_then_freed():
    graph = product(np.ones((4096, 4096), np.float32))
    first, second = trivet.compile(graph), trivet.compile(graph)
    del first
    third = trivet.compile(graph)
    assert counts() == (2, 1)
    before = resident_bytes()
    del second, third
    assert before - resident_bytes() > 60 * 2**20
    assert trivet.cache_info().bytes == 0
    assert_array_equal(trivet.compile(graph)(np.ones((1, 4096), np.float32)), 4096)


def test_code_without_its_weights_outlives_its_models():
    weights, x = np.ones((4096, 4096), np.float32), np.ones((1, 4096), np.float32)
    for scale in (1, 2):
        y = trivet.compile(product(weights), keep_inputs=["w"])(x, w=scale * weights)
        assert_array_equal(y, scale * 4096)
    assert counts() == (1, 1)


COMPILE = """
    import sys, trivet
    model = trivet.compile("zoo:mlp", cache_dir=sys.argv[1])
    llvm = "libLLVM" in open("/proc/self/maps").read()
    print(trivet.cache_info().hits, llvm, model(**model.sample_inputs()).tobytes().hex())
"""


def test_processes_share_a_folder(tmp_path):
    folder = tmp_path / "made" / "on demand"
    with ThreadPoolExecutor() as pool:
        lines = list(pool.map(lambda _: run_python(COMPILE, folder), range(4)))
    (answer,) = {line.split()[2] for line in lines}
    assert [file.suffix for file in folder.iterdir()] == [".trivet"]
    assert run_python(COMPILE, folder) == f"1 False {answer}"


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b[:-1] + b"\xff", lambda b: b""])
def test_a_damaged_file_is_replaced(tmp_path, monkeypatch, damage):
    trivet.compile(linear())  # What is in memory reaches a folder too.
    monkeypatch.setenv("TRIVET_CACHE_DIR", str(tmp_path))
    trivet.compile(linear())
    (file,) = tmp_path.iterdir()
    whole = file.read_bytes()
    file.write_bytes(damage(whole))
    trivet.clear_cache()
    assert_array_equal(trivet.compile(linear())(X), X @ W + B)
    assert file.read_bytes() == whole


def test_a_folder_that_cannot_be_made_fails_no_compile(tmp_path):
    (tmp_path / "file").touch()
    for _ in range(2):
        compiled = trivet.compile(linear(), cache_dir=tmp_path / "file" / "cache")
        assert_array_equal(compiled(X), X @ W + B)
    assert counts() == (1, 1)


def test_a_full_disk_fails_no_compile(tmp_path):
    script = """
        import resource, sys, trivet
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        for _ in range(2):
            print(trivet.compile("zoo:mlp", cache_dir=sys.argv[1]).inputs[0].name)
    """
    assert run_python(script, tmp_path).split() == ["data", "data"]
    assert not list(tmp_path.iterdir())


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """It has room for two of `medium`."""
    monkeypatch.setenv("TRIVET_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TRIVET_CACHE_DIR_MB", "1")
    return tmp_path


def medium(seed):
    return product(normal(320, 320, seed=seed))


@pytest.mark.parametrize("forget", [trivet.clear_cache, lambda: None], ids=["disk", "memory"])
def test_the_least_recently_used_file_goes_first(folder, forget):
    def compile_and_list(seed):
        forget()
        trivet.compile(medium(seed))
        return set(folder.iterdir())

    (a,) = compile_and_list(0)
    (b,) = compile_and_list(1) - {a}
    assert compile_and_list(0) == {a, b}
    files = compile_and_list(2)
    assert (len(files), a in files, b in files) == (2, True, False)
    trivet.compile(product(normal(600, 600)))  # Too large to keep, and so it displaces nothing.
    assert set(folder.iterdir()) == files


def test_a_model_outlives_its_file(folder):
    trivet.compile(linear())
    trivet.clear_cache()
    loaded = trivet.compile(linear())
    (file,) = folder.iterdir()
    for seed in range(3):
        trivet.compile(medium(seed))
    assert not file.exists()
    assert_array_equal(loaded(X), X @ W + B)


def test_only_the_caches_own_files_are_deleted(folder):
    trivet.compile(medium(0))
    (entry,) = folder.iterdir()
    (folder / "below").mkdir()
    names = ["mine.trivet", f"{'a' * 32}.trivet", f"{entry.name}.old", f"below/{entry.name}"]
    others = [shutil.copy(entry, folder / name) for name in (*names, ".trivet-of-yours.tmp")]
    link, subfolder = (folder / f"cached-{digit * 32}.trivet" for digit in "01")
    link.symlink_to(others[0])
    subfolder.mkdir()
    live, abandoned = (shutil.copy(entry, folder / f".trivet-{digit * 8}.tmp") for digit in "01")
    for path in (*others, subfolder, abandoned):
        os.utime(path, (0, 0))
    for seed in (1, 2):
        trivet.compile(medium(seed))
    assert all(path.exists() for path in (*others, link, subfolder, live))
    assert not any(path.exists() for path in (entry, abandoned))


def test_processes_keep_the_bound_together(folder):
    script = """
        import sys, numpy as np, trivet
        for value in np.random.default_rng(int(sys.argv[1])).integers(1, 6, 12):
            graph = trivet.Graph()
            weights = graph.param("w", np.full((320, 320), value, np.float32))
            graph.output("y", graph.input("x", (1, 320)) @ weights)
            trivet.clear_cache()
            assert (trivet.compile(graph)(np.ones((1, 320), np.float32)) == 320 * value).all()
    """
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda seed: run_python(script, seed), range(3)))
    assert 0 < sum(file.stat().st_size for file in folder.iterdir()) <= 2**20
