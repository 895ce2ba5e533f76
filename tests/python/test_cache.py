"""The compile cache: what it tells apart, its bound, and its folder."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from small_models import B, W, X, linear, model, normal, run_python

import trivet


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch):
    monkeypatch.delenv("TRIVET_CACHE_DIR", raising=False)
    monkeypatch.delenv("TRIVET_CACHE_MB", raising=False)
    trivet.clear_cache()


def counts():
    return trivet.cache_info()[:2]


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
        assert_allclose(trivet.compile(graph)(x), x @ weights, atol=1e-3)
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
    assert (hits, misses, entries, limit) == (2, 4, 2, 2**20)
    assert size <= limit
    monkeypatch.setenv("TRIVET_CACHE_MB", "much")
    with pytest.raises(trivet.InputError, match='TRIVET_CACHE_MB is "much"'):
        trivet.compile(a)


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


def test_a_folder_that_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(NotADirectoryError, match="cannot write"):
        trivet.compile(linear(), cache_dir=tmp_path / "file" / "cache")
