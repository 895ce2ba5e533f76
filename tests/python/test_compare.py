"""trivet-compare. No test here asserts a time."""

import csv
import math
import os
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from small_models import linear

from trivet._compare.answers import disagreement
from trivet._compare.race import median_ratio, turns


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "linear.onnx").write_bytes(linear().SerializeToString())
    return tmp_path


def compare(folder, *args):
    """The exit status, the output and the CSV's rows. Modules in `folder` replace real ones."""
    result = subprocess.run(
        ["trivet-compare", *args, "--rounds", "2", "--csv", "out.csv"],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(folder)},
        stdout=subprocess.PIPE,
        text=True,
        timeout=300,
    )
    rows = list(csv.DictReader((folder / "out.csv").read_text().splitlines()))
    return result.returncode, result.stdout, rows


def fake_onnxruntime(folder, answer):
    (folder / "onnxruntime.py").write_text(
        "import os, numpy\n"
        "class SessionOptions:\n"
        "    def add_session_config_entry(self, *args): pass\n"
        "class InferenceSession:\n"
        "    def __init__(self, *args): pass\n"
        f"    def run(self, *args): return {answer}\n"
    )


def test_a_sweep(folder):
    status, text, rows = compare(folder, "linear.onnx", "--batch", "1,3", "--seq", "8,16")
    assert status == 0
    assert "linear.onnx, batch 3" in text
    assert list(rows[0])[:5] == ["model", "batch_size", "sequence_length", "latency", "memory"]
    assert [(row["batch_size"], row["engine"]) for row in rows] == [
        (batch, engine) for batch in "13" for engine in ("trivet", "onnxruntime", "openvino")
    ]
    assert all(float(row[key]) > 0 for row in rows for key in ("latency", "memory", "speedup"))


def test_a_wrong_answer_is_not_timed(folder):
    fake_onnxruntime(folder, "[numpy.full((1, 3), 1000, 'float32')]")
    status, text, rows = compare(folder, "linear.onnx", "--vs", "onnxruntime")
    assert status == 1
    assert "disagrees with onnxruntime: output 0 is off by" in text
    assert (rows[0]["engine"], rows[0]["latency"], rows[1]["speedup"]) == ("trivet", "nan", "nan")


def test_the_sweep_goes_on_after_failures(folder):
    fake_onnxruntime(folder, "os._exit(9)")
    status, text, rows = compare(folder, "absent.onnx", "linear.onnx")
    assert status == 1
    assert "FileNotFoundError" in text
    assert "ended with status 9" in text
    assert [row["latency"] != "nan" for row in rows] == [False, False, False, True, False, True]


@pytest.mark.parametrize("flags", [["--vs", "abacus"], ["--batch", "0"], ["--dim", "batch"]])
def test_a_wrong_call(flags):
    result = subprocess.run(["trivet-compare", "m.onnx", *flags], capture_output=True, text=True)
    assert result.returncode == 2
    assert f"argument {flags[0]}" in result.stderr


def state(pid):
    """A process's state letter. One that is gone counts as a zombie."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return "Z"


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_stopped_engines_die_with_the_command(folder):
    command = ["trivet-compare", folder / "linear.onnx", "--vs", "onnxruntime", "--rounds", "999"]
    with subprocess.Popen(command) as process:
        listing = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        try:
            wait_until(lambda: "T" in map(state, listing.read_text().split()))
            children = listing.read_text().split()
        finally:
            process.kill()
    wait_until(lambda: all(state(child) == "Z" for child in children))


@pytest.mark.parametrize(
    ("got", "expected", "agree"),
    [
        ([100.009, 0.009], [100.0, 0.0], True),
        ([100.0, 0.011], [100.0, 0.0], False),
        ([np.nan, 1.0], [1.0, 1.0], False),
        ([np.nan, -np.inf, 1.0], [np.nan, -np.inf, 1.0], True),
        ([np.inf, 2.0], [np.inf, 1.0], False),
        ([[1.0]], [1.0], False),
        ([1_000_001], [1_000_000], False),
    ],
)
def test_agreement(got, expected, agree):
    assert (disagreement([got], [expected]) is None) == agree


def test_method():
    assert "".join(turns("abc", 3)) == "abccbaabc"
    assert median_ratio([2, 30, 8], [1, 10, 8]) == 2
    assert math.isnan(median_ratio([2, 30], [1]))
