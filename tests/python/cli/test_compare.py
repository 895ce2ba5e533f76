"""trivet-compare. No test here asserts a time."""

import csv
import math
import os
import re
import subprocess
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from onnx_cases import make_model
from small_models import B, W, linear, model

import trivet
from rounds import FEWEST_ROUNDS, BudgetedRounds
from trivet._compare.answers import criterion_for, disagreement
from trivet._compare.benchmark import Result, wrong_answers
from trivet._compare.command import listing
from trivet._compare.engines import BASELINES, OpenVino, Trivet
from trivet._compare.exports import export_folder
from trivet._compare.plot import TIMES, draw
from trivet._compare.sweep import Configuration, Sizes
from trivet._compare.tables import summary
from trivet._compare.timing import Rounds, median_ratio
from trivet._compare.worker import Worker, WorkerError


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "linear.onnx").write_bytes(linear().SerializeToString())
    return tmp_path


def compare(folder, *args, stderr=subprocess.PIPE):
    """The finished process and the CSV's rows. Modules in `folder` replace real ones."""
    result = subprocess.run(
        ["trivet-compare", *args, "--rounds", "1", "--csv", "out.csv"],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(folder)},
        stdout=subprocess.PIPE,
        stderr=stderr,
        text=True,
        timeout=300,
    )
    rows = list(csv.DictReader((folder / "out.csv").read_text().splitlines()))
    return result, rows


def fake_onnxruntime(folder, run="pass"):
    """It logs its loads, and answers as `linear` does unless the statement `run` interferes."""
    (folder / "onnxruntime.py").write_text(
        "import os\n"
        "from unittest.mock import Mock as RunOptions, Mock as SessionOptions\n"
        "class InferenceSession:\n"
        "    def __init__(self, *_, **__): print('load', file=open('loads', 'a'), flush=True)\n"
        "    def run(self, names, inputs, *options):\n"
        "        x = inputs['x']\n"
        f"        {run}\n"
        f"        return [x @ {W.tolist()} + {B.tolist()}]\n"
    )


def timed(rows):
    return [row["latency"] != "nan" for row in rows]


def test_a_sweep(folder):
    (folder / "models.txt").write_text("linear.onnx\n")
    flags = ["--batch", "1,3", "--seq", "8,16", "--plot", "out.svg"]
    result, rows = compare(folder, "--models", "models.txt", *flags)
    assert result.returncode == 0, result.stdout
    assert "linear.onnx, batch 3" in result.stdout
    assert "the faster of ONNX Runtime and OpenVINO, in 2 of 2 configurations" in result.stdout
    assert "round" not in result.stderr
    assert list(rows[0])[:5] == ["model", "batch_size", "sequence_length", "latency", "memory"]
    assert [(row["batch_size"], row["engine"]) for row in rows] == [
        (batch, engine) for batch in "13" for engine in ("trivet", "onnxruntime", "openvino")
    ]
    assert all(float(row[key]) > 0 for row in rows for key in ("latency", "memory", "speedup"))
    assert {"batch 1", "batch 3", "OpenVINO"} <= words_in(folder / "out.svg")


def test_memory_is_that_of_the_case_alone(folder):
    """At a batch of 64, the squares between the nodes take 256 MiB."""
    graph = """g (float[batch,1024,1] x) => (float[batch,1024,1] y) {
        row = Transpose <perm = [0, 2, 1]> (x)
        square = Sub(x, row)
        sums = CumSum(square, axis)
        y = MatMul(sums, x)
    }"""
    onnx.save(model(graph, axis=np.array(1)), folder / "squares.onnx")
    result, rows = compare(folder, "squares.onnx", "--batch", "64,1")
    assert result.returncode == 0, result.stdout
    for large, small in zip(rows[:3], rows[3:], strict=True):
        assert float(large["memory"]) > float(small["memory"]) + 200, large["engine"]


def test_a_wrong_answer_is_not_timed(folder):
    fake_onnxruntime(folder, "x = x + 1000")
    result, rows = compare(folder, "linear.onnx", "--vs", "onnxruntime,openvino-static")
    assert result.returncode == 1
    assert "disagrees with OpenVINO, static: output 0 is off by" in result.stdout
    assert timed(rows) == [True, False, True]


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("raise RuntimeError('no\\nluck')", "RuntimeError: no luck"),
        ("os.kill(os.getpid(), 9)", "ended with the signal 'Killed'"),
    ],
)
def test_a_baseline_is_loaded_again_only_after_it_fails(folder, fault, reason):
    fake_onnxruntime(folder, f"if len(x) == 1: {fault}")
    result, rows = compare(folder, "linear.onnx", "--vs", "onnxruntime", "--batch", "1,2,3")
    assert result.returncode == 1
    assert reason in result.stdout
    assert "its answer cannot be checked" in result.stdout
    assert timed(rows) == [False, False, True, True, True, True]
    assert (folder / "loads").read_text().count("load") == 2


def test_the_sweep_goes_on_without_a_model_or_a_baseline(folder):
    fake_onnxruntime(folder)
    (folder / "tvm.py").write_text("raise ModuleNotFoundError(name='tvm')")
    result, rows = compare(folder, "absent.onnx", "--vs", "tvm,onnxruntime", "linear.onnx")
    assert result.returncode == 1
    assert "FileNotFoundError" in result.stdout
    assert re.search(r"TVM, untuned +nan +nan +tvm is not installed", result.stdout)
    assert timed(rows) == [False, False, False, True, False, True]


def test_a_worker_that_hangs_is_given_up():
    with (
        closing(Worker(3600, timeout=0.2)) as worker,
        pytest.raises(WorkerError, match="no answer"),
    ):
        worker.call(time.sleep)


def test_progress_shows_on_a_terminal(folder):
    fake_onnxruntime(folder)
    screen, terminal = os.openpty()
    result, _ = compare(folder, "linear.onnx", "--vs", "onnxruntime", stderr=terminal)
    os.close(terminal)
    shown = b""
    with (
        os.fdopen(screen, "rb", buffering=0) as file,
        suppress(OSError),
    ):  # That is how a terminal ends.
        while text := file.read(4096):
            shown += text
    assert b"linear.onnx, 1x128 (1 of 1): round 1 of 1" in shown
    assert shown.endswith(b"\r\033[K")
    assert "round" not in result.stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("m.onnx --vs abacus", "argument --vs"),
        ("m.onnx --batch 0", "argument --batch"),
        ("m.onnx --dim batch", "argument --dim"),
        ("m.onnx --precision fp8", "argument --precision"),
        ("m.onnx --plot out.gif", "should end in .svg or .png"),
        ("m.onnx --plot absent/out.svg", "there is no folder absent"),
        ("--models absent.txt", "cannot read absent.txt"),
        (f"--models {os.devnull}", "name a MODEL"),
    ],
)
def test_a_wrong_call(arguments, words):
    result = subprocess.run(["trivet-compare", *arguments.split()], capture_output=True, text=True)
    assert result.returncode == 2
    assert words in result.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_models_file(tmp_path, encoding):
    text = "hf:a/b\r\n\r\n# not this\r\n  my model.onnx\r\n\tc#.onnx  # nor this\nmodèle.onnx"
    (tmp_path / "list").write_bytes(text.encode(encoding))
    assert listing(tmp_path / "list") == ["hf:a/b", "my model.onnx", "c#.onnx", "modèle.onnx"]


def configuration(length, **speedups):
    """A baseline whose speedup is None has failed."""
    baselines = [
        Result(BASELINES[baseline], [speedup], 1, speedup)
        if speedup
        else Result(BASELINES[baseline], failure="crashed")
        for baseline, speedup in speedups.items()
    ]
    return Configuration("hf:a/b", 1, length, [Result(Trivet, [1], 1, 1), *baselines])


CONFIGURATIONS = [
    configuration(8, onnxruntime=8, openvino=9, tvm=0.1),
    configuration(16, onnxruntime=3, openvino=0.5),
    configuration(32, onnxruntime=None, openvino=2),
    configuration(64, onnxruntime=None, openvino=None),
]


def test_the_summary_goes_by_the_faster_baseline():
    assert summary(CONFIGURATIONS) == (
        "Against the faster of ONNX Runtime and OpenVINO, in 3 of 4 configurations: "
        "geometric mean 2.00x, worst 0.50x (hf:a/b, 1x16)."
    )
    assert summary([configuration(8, tvm=50)]) == ""


def words_in(svg):
    return {text.strip() for text in ElementTree.parse(svg).getroot().itertext()}


def test_the_plot(tmp_path):
    for name in ("a.svg", "b.svg", "c.png"):
        draw(CONFIGURATIONS, "Threads: 2.", tmp_path / name)
    words = {"TVM, untuned", f"0.50{TIMES}", "no tuned baseline"}
    assert words <= words_in(tmp_path / "a.svg")
    assert (tmp_path / "a.svg").read_bytes() == (tmp_path / "b.svg").read_bytes()
    assert (tmp_path / "c.png").read_bytes().startswith(b"\x89PNG")


def test_the_plot_has_a_mark_for_every_baseline(tmp_path):
    draw([configuration(8, **dict.fromkeys(BASELINES, 2))], "", tmp_path / "a.SVG")
    assert {baseline.title for baseline in BASELINES.values()} <= words_in(tmp_path / "a.SVG")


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


@pytest.mark.parametrize(
    ("operator", "right", "wrong"),
    [("MatMulNBits", 1.05, 1.2), ("DynamicQuantizeLinear", 1.2, 2), ("QuantizeLinear", 1.2, -1)],
)
def test_agreement_on_a_quantised_file(operator, right, wrong):
    criterion, expected = criterion_for(["Add", operator]), np.arange(4.0)
    assert criterion([right * expected], [expected]) is None
    assert "is off by" in criterion([wrong * expected], [expected])


def test_a_float_file_gets_no_allowance():
    assert criterion_for(["Add", "MatMul"]) is None


def test_without_a_majority():
    assert list(wrong_answers({OpenVino: [2.0]}, disagreement)) == [OpenVino]
    assert list(wrong_answers({Trivet: [1.0], OpenVino: [2.0]}, disagreement)) == [Trivet]


def test_method():
    order = []
    Rounds(3).play([partial(order.append, name) for name in "abc"])
    assert "".join(order) == "abccbaabc"
    assert median_ratio([2, 30, 8], [1, 10, 8]) == 2
    assert math.isnan(median_ratio([2, 30], [1]))


def test_rounds_that_are_out_of_time_stop_at_the_fewest():
    order = []
    BudgetedRounds(99, seconds=-1).play([partial(order.append, "a")])
    assert len(order) == FEWEST_ROUNDS


def test_a_folder_that_changed_is_exported_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m").mkdir()
    Path("m/model.safetensors").write_text("old")
    first = export_folder("hf:./m")
    assert export_folder(f"hf:{tmp_path}/m") == first
    Path("m/model.safetensors").write_text("newer")
    assert export_folder("hf:./m") != first


@pytest.mark.parametrize(
    ("args", "message"),
    [(["linear.onnx", "--csv", "./linear.onnx"], "is the model itself"), (["."], "name it hf:.")],
)
def test_a_call_that_cannot_be_meant(folder, args, message):
    command = ["trivet-compare", *args]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert message in result.stderr
    assert (folder / "linear.onnx").read_bytes() == linear().SerializeToString()


@pytest.mark.parametrize(
    ("shape", "dims"),
    [(["n", "t"], {"n": 2, "t": 16}), (["seq", "batch"], {"batch": 2, "seq": 16})],
)
def test_sizes_go_by_name_before_place(shape, dims):
    compiled = trivet.compile(make_model("y = Neg(x)", {"x": (np.int64, shape)}))
    assert Sizes(2, 16).for_model(compiled) == dims
