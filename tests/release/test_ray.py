"""`trivet.ray` on a real cluster of two nodes on this machine."""

import os
import pickle
import platform
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import ray
import ray_spy
import small_models
from manual import run_page
from manual_models import write_models
from small_models import TABLE, B, W
from text_models import save_with_tokenizer, texts_of_lengths, tiny

import trivet

HERE = Path(__file__).parent
BUILD = Path(trivet._core.__file__).parents[2]
TARGETS = ["cpu:neon", "cpu:sse"]


@pytest.fixture
def run(cluster, tmp_path):
    """`trivet.ray.run`, whose workers leave their records in `tmp_path`."""

    def run(dataset, model, environment=None, **options):
        runtime = {"env_vars": {"SPY_FOLDER": str(tmp_path), **(environment or {})}}
        return trivet.ray.run(dataset, model, ray_options={"runtime_env": runtime}, **options)

    return run


def features(ids):
    return (ids[:, None] * [1, 2, 3, 5] % 1009).astype(np.float32)


def numbered_rows(count, blocks):
    ids = np.array_split(np.arange(count), blocks)
    tables = [ray.data.block.BlockAccessor.batch_to_block({"id": i, "x": features(i)}) for i in ids]
    return ray.data.from_arrow(tables)


def check_rows_came_once_and_in_order(rows, count):
    ids = np.array([row["id"] for row in rows])
    np.testing.assert_array_equal(ids, np.arange(count))
    np.testing.assert_array_equal([row["x"] for row in rows], features(ids))
    np.testing.assert_array_equal([row["y"] for row in rows], features(ids) @ W + B)


def test_the_manuals_examples(cluster, tmp_path):
    write_models(tmp_path)
    inputs = np.load(tmp_path / "inputs.npz")
    columns = {"id": [0, 1, 2], **{name: x.tolist() for name, x in inputs.items()}}
    (tmp_path / "tokens").mkdir()
    pq.write_table(pa.table(columns), tmp_path / "tokens" / "0.parquet")
    run_page(HERE.parents[1] / "docs" / "guide" / "ray.md", tmp_path)
    assert pq.read_table(tmp_path / "scores")["id"].to_pylist() == [0, 1, 2]


def test_both_nodes_embed_a_column_of_texts(cluster, tmp_path):
    embedder = trivet.Embedder(save_with_tokenizer(tiny("Bert"), tmp_path / "bert"))
    texts = texts_of_lengths(*np.arange(4000) % 25)
    rows = ray.data.from_items([{"text": text} for text in texts], override_num_blocks=40)
    spied = {"runtime_env": {"env_vars": {"SPY_FOLDER": str(tmp_path)}}}
    done = trivet.ray.embed(
        rows, embedder, batch_size=100, workers=2, num_cpus=2, ray_options=spied
    )
    table = done.materialize().take_batch(len(texts))
    assert list(table["text"]) == texts
    np.testing.assert_array_equal(table["embedding"], embedder.encode(texts))
    assert len({run["node"] for run in ray_spy.events(tmp_path, "run")}) == 2


def held_worker(folder, job):
    deadline = time.monotonic() + 600
    while not (held := list(folder.glob("*.held"))):
        assert not job.done(), job.exception()
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return int(held[0].stem)


def test_one_compile_and_a_load_for_each_worker(run, tmp_path):
    trivet.clear_cache()
    before = trivet.cache_info()
    options = {"workers": 2, "num_cpus": 2, "batch_size": 16}
    with mock.patch.object(ray, "put", wraps=ray.put) as put:
        result = run(numbered_rows(1003, 20), small_models.linear(), target=TARGETS, **options)
        check_rows_came_once_and_in_order(result.take_all(), 1003)
    stored = [x for call in put.call_args_list for x in call.args if isinstance(x, bytes)]
    assert sum(x.startswith(b"\x89TRIVET") for x in stored) == 1

    after = trivet.cache_info()
    assert (after.misses, after.hits) == (before.misses + 1, before.hits)
    loads, runs = ray_spy.events(tmp_path, "load"), ray_spy.events(tmp_path, "run")
    # Only a process that has compiled holds LLVM.
    assert "libtrivet_llvm" in Path("/proc/self/maps").read_text()
    assert {(x["has_llvm"], x["threads"], x["gpus"]) for x in runs} == {(False, 2, 0)}
    assert len(loads) == 2
    assert {x["pid"] for x in loads} == {x["pid"] for x in runs}
    assert {x["node"] for x in runs} == {node["NodeID"] for node in ray.nodes()}
    sizes = [x["rows"] for x in runs]
    assert (sum(sizes), max(sizes)) == (1003, 16)


def test_a_killed_worker_loses_and_repeats_no_row(run, tmp_path):
    dataset = numbered_rows(2003, 8)
    # A batch fills a block, so the worker dies when it has handed on a part of its task's rows.
    dataset.context.target_max_block_size = 256
    (tmp_path / "hold").touch()
    result = run(dataset, small_models.linear(), workers=2, num_cpus=2, batch_size=16)
    assert not dataset.context.execution_options.preserve_order
    with ThreadPoolExecutor(1) as driver:
        job = driver.submit(result.materialize)
        victim = held_worker(tmp_path, job)
        os.kill(victim, signal.SIGKILL)
        result = job.result()
    check_rows_came_once_and_in_order(result.take_all(), 2003)
    assert result.num_blocks() >= 2003 / 16

    loads, runs = ray_spy.events(tmp_path, "load"), ray_spy.events(tmp_path, "run")
    assert sorted(x["pid"] for x in loads) == sorted({x["pid"] for x in runs})
    assert len(loads) == 3  # The two first workers, and the one that replaced the victim.
    # What the victim had finished was computed again, and yet came back once.
    repeated = sum(x["rows"] for x in runs if x["pid"] == victim)
    assert repeated == 16 * (ray_spy.HELD_RUN - 1)
    assert sum(x["rows"] for x in runs) == 2003 + repeated


def test_a_fixed_batch_size_and_empty_blocks(run, tmp_path):
    trivet.compile(small_models.embedding(), dims={"n": 8}).save(tmp_path / "model.trivet")
    rows = [{"token": i % 10, "name": f"row {i:02}", "note": i % 3 or None} for i in range(21)]
    table = pa.Table.from_pylist(rows)
    dataset = ray.data.from_arrow([table[:0], table[:8], table[:0], table[8:]])
    options = {"inputs": {"ids": "token"}, "outputs": {"y": "vector"}}
    found = run(dataset, tmp_path / "model.trivet", **options).take_all()
    for row, source in zip(found, rows, strict=True):
        np.testing.assert_array_equal(row.pop("vector"), TABLE[source["token"]])
        assert row == source
    assert {x["rows"] for x in ray_spy.events(tmp_path, "run")} == {8}


@pytest.mark.parametrize(("num_gpus", "used"), [(None, ("cuda:0", 1)), (0, ("cpu", 0))])
def test_a_worker_uses_a_gpu_if_it_has_reserved_one(run, tmp_path, num_gpus, used):
    """The GPU is the mock's, which needs the mock for NVRTC too."""
    environment = {"LD_LIBRARY_PATH": str(BUILD / "mock_driver")}
    (tmp_path / "model.onnx").write_bytes(small_models.linear().SerializeToString())
    command = [BUILD / "bin/trivet", "compile", "model.onnx", "--target", "cuda,cpu", "-o", "both"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | environment, check=True)
    result = run(numbered_rows(40, 2), tmp_path / "both", environment, num_gpus=num_gpus)
    check_rows_came_once_and_in_order(result.take_all(), 40)
    assert {(x["device"], x["gpus"]) for x in ray_spy.events(tmp_path, "run")} == {used}


def test_a_bad_row_is_an_input_error(run):
    result = run(ray.data.from_items([{"ids": 3}, {"ids": 77}]), small_models.embedding())
    with pytest.raises(trivet.InputError, match="77") as caught:
        result.take_all()
    assert isinstance(pickle.loads(pickle.dumps(caught.value.cause)), trivet.InputError)


def test_a_node_that_fits_no_target_says_so(run):
    foreign = "cpu:neon" if platform.machine() == "x86_64" else "cpu:sse"
    with pytest.raises(trivet.DeviceError, match=foreign):
        run(numbered_rows(4, 1), small_models.linear(), target=foreign).take_all()
