"""The `trivet` command, called as a user calls it."""

import csv
import json
import math
import os
import pty
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

TABLE = np.arange(40, dtype=np.float32).reshape(10, 4)
BIAS = np.array([-20, -10, 0, 10], dtype=np.float32)
IDS = np.array([[0, 9, 3], [4, 4, 1]], dtype=np.int64)
QUICKLY = ("--repeat", "2", "--min-repeat-ms", "0")


def trivet(*arguments, status=0):
    done = subprocess.run(["trivet", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    if status == 0:
        assert done.stderr == ""
    return done


def refusal(*arguments, status=1):
    """The message of a call that fails, and that must leave no file behind."""
    before = set(Path().iterdir())
    message = trivet(*arguments, status=status).stderr
    assert set(Path().iterdir()) == before
    assert message.startswith("trivet: error: ")
    return message


def save_model(path, nodes, inputs, outputs, weights=()):
    graph = helper.make_graph(nodes, "test", inputs, outputs, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def save_unary(path, operator, dtype=np.float32, shape=("n",)):
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    x, y = (helper.make_tensor_value_info(name, element, shape) for name in "xy")
    return save_model(path, [helper.make_node(operator, ["x"], ["y"], "only")], [x], [y])


def outputs_for(model, *flags, save=np.savez, **inputs):
    save("in.npz", **inputs)
    trivet("run", model, "-i", "in.npz", "-o", "out.npz", *flags)
    with np.load("out.npz") as outputs:
        return dict(outputs)


def expected(ids, bias=BIAS):
    return np.maximum(TABLE[ids] + bias, 0)


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """y = relu(table[ids] + bias), where the bias is also listed as an input."""
    return save_model(
        tmp_path_factory.mktemp("models") / "embed.onnx",
        [
            helper.make_node("Gather", ["table", "ids"], ["rows"], "emb"),
            helper.make_node("Add", ["rows", "bias"], ["sum"], "add"),
            helper.make_node("Relu", ["sum"], ["y"], "relu"),
        ],
        [
            helper.make_tensor_value_info("ids", TensorProto.INT64, ["batch", "seq"]),
            helper.make_tensor_value_info("bias", TensorProto.FLOAT, [4]),
        ],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["batch", "seq", 4])],
        [numpy_helper.from_array(TABLE, "table"), numpy_helper.from_array(BIAS, "bias")],
    )


@pytest.fixture(scope="module")
def artifact(source):
    path = source.with_name("embed.bin")  # Its content tells what it is.
    trivet("compile", source, "-o", path)
    return path


def test_version_help_and_zoo():
    assert trivet("--version").stdout.startswith("trivet 0.")
    assert "--emit" in trivet("compile", "--help").stdout
    assert "inspect" in trivet(status=2).stderr
    assert {"zoo:mlp", "zoo:resnet50", "zoo:bert-base"} <= set(trivet("zoo").stdout.split())


@pytest.mark.parametrize(
    "flags", [(), ("-O0",), ("--executor", "vm", "--threads", "3"), ("--dim", "batch=2")]
)
def test_runs_a_source(source, flags):
    np.testing.assert_array_equal(outputs_for(source, *flags, ids=IDS)["y"], expected(IDS))


@pytest.mark.parametrize(
    "ids", [IDS, IDS.T, IDS.astype(np.int32), IDS[:0]], ids=["plain", "fortran", "int32", "empty"]
)
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_runs_an_artifact(artifact, ids, save):
    np.testing.assert_array_equal(outputs_for(artifact, save=save, ids=ids)["y"], expected(ids))


@pytest.mark.parametrize(
    ("dtype", "shape"), [(bool, (3,)), (np.uint8, (2, 3)), (np.int64, ()), (np.float64, (1, 2, 3))]
)
def test_npz_keeps_types_and_shapes(dtype, shape):
    x = np.arange(math.prod(shape)).reshape(shape).astype(dtype)
    y = outputs_for(save_unary("same.onnx", "Identity", dtype, shape), x=x)["y"]
    np.testing.assert_array_equal(y, x, strict=True)


def test_summarises_a_run_on_seeded_inputs(source, artifact):
    dims = ("--dim", "batch=2", "--dim", "seq=5")
    summary = trivet("run", *dims, artifact).stdout
    assert summary.startswith("y: float32[2,5,4] = [")
    assert trivet("run", *dims, source).stdout == summary


def test_params_replace_a_weight(source):
    np.savez("params.npz", bias=-BIAS)
    y = outputs_for(source, "--params", "params.npz", ids=IDS)["y"]
    np.testing.assert_array_equal(y, expected(IDS, -BIAS))


def test_a_kept_weight_is_fed(source):
    y = outputs_for(source, "--keep-input", "bias", ids=IDS, bias=-BIAS)["y"]
    np.testing.assert_array_equal(y, expected(IDS, -BIAS))


@pytest.mark.parametrize(("shape", "shown"), [("2x7", "[2,7]"), ("max_rows,7", "[max_rows,7]")])
def test_shape_fixes_and_frees_sizes(source, shape, shown):
    assert f"ids: int64{shown}" in trivet("inspect", source, "--shape", f"ids={shape}").stdout


def test_inspect(artifact):
    report = trivet("inspect", artifact).stdout
    for fact in ("ids: int64[batch,seq]", "y: float32[batch,seq,4]", "1 x Gather", "needs --dim"):
        assert fact in report
    assert "--dim" not in trivet("inspect", artifact, "--dim", "batch=1", "--dim", "seq=8").stdout


@pytest.mark.parametrize("stage", ["graph", "fused", "loops", "llvm", "asm", "program"])
def test_emit_prints_a_stage(source, stage):
    assert trivet("compile", source, "--emit", stage).stdout.count("\n") > 2


def test_bench_sweeps_each_model_over_its_own_sizes(artifact):
    awkward = save_unary('a,"b".onnx', "Relu", shape=(5, 2))
    grid = ("--dim", "batch=1,4", "--dim", "seq=32,64")
    table = trivet("bench", artifact, awkward, *grid, *QUICKLY, "--csv", "c", "--json", "j").stdout
    assert "batch=4 seq=32" in table

    header, *rows = csv.reader(Path("c").read_text().splitlines())
    assert header[:5] == ["model", "batch_size", "sequence_length", "latency", "memory"]
    swept = [[str(artifact), batch, seq] for batch in ("1", "4") for seq in ("32", "64")]
    assert [row[:3] for row in rows] == [*swept, [awkward, "5", ""]]
    assert all(float(row[3]) > 0 and float(row[4]) > 1 for row in rows)
    records = json.loads(Path("j").read_text())
    assert [record["model"] for record in records] == [row[0] for row in rows]
    for record, line in zip(records, table.splitlines()[1:], strict=True):
        assert record["throughput"] == pytest.approx(record["batch_size"] / record["latency"])
        assert f" {record['throughput']:.1f} " in line
        assert line.endswith(f" {record['memory']:.1f}")


def test_bench_shows_progress_on_a_terminal(artifact):
    screen, terminal = pty.openpty()
    call = ["trivet", "bench", artifact, "--dim", "batch=1,4", "--dim", "seq=2", *QUICKLY]
    table = subprocess.check_output(call, stderr=terminal, text=True)
    assert b"timing case 2 of 2" in os.read(screen, 4096)
    assert "timing" not in table
    os.close(screen)
    os.close(terminal)


def test_bench_measures_each_cases_memory_alone():
    model = save_unary("relu.onnx", "Relu")
    trivet("bench", model, "--dim", f"n={2**24},1", *QUICKLY, "--json", "j")
    large, small = (record["memory"] for record in json.loads(Path("j").read_text()))
    assert large - small > 120  # 64 MiB in, and as much out.


def test_bench_goes_on_after_a_failure(artifact):
    grid = ("--dim", f"batch={2**41},1", "--dim", "seq=2")
    files = ("--csv", "c", "--json", "j")
    done = trivet("bench", "absent.onnx", artifact, *grid, *QUICKLY, *files, status=1)
    assert "absent.onnx" in done.stderr
    assert "3 of 4 cases failed" in done.stderr
    rows = list(csv.DictReader(Path("c").read_text().splitlines()))
    assert [row["latency"] == "nan" for row in rows] == [True, True, True, False]
    assert rows[2]["memory"] == rows[2]["throughput"] == "nan"
    assert str(2**41) in rows[2]["error"]
    assert json.loads(Path("j").read_text())[0]["latency"] is None


def test_profiles_an_artifact(artifact):
    np.savez("in.npz", ids=IDS)
    files = ("--trace", "t.json", "--html", "p.html")
    table = trivet("profile", artifact, "-i", "in.npz", "--threads", "2", *files).stdout
    assert "Gather Add Relu: emb add relu\n" in table
    assert "Limits on 2 threads" in table
    assert len(json.loads(Path("t.json").read_text())["traceEvents"]) == 2
    page = Path("p.html").read_text()
    assert '"title":"embed.bin"' in page
    assert "ids: int64[2,3]" in page
    assert "--dim seq=N" in refusal("profile", artifact, "--dim", "batch=1", *files)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        ("explode", "explode"),
        ("run", "MODEL is required"),
        ("run SOURCE SOURCE", "not expected"),
        ("run SOURCE -O4", "-O"),
        ("run SOURCE --threads 0", "--threads"),
        ("run SOURCE --executor magic", "magic"),
        ("run SOURCE --dim batch", "batch=1"),
        ("run SOURCE --dim batch=-1", "batch=1"),
        ("run SOURCE --dim batch=1,2", "only bench"),
        ("run SOURCE --dim batch=1 --dim batch=2", "twice"),
        ("run SOURCE --shape ids=1xx2", "1x3x224x224"),
        ("run SOURCE --dtype ids=int7", "int7"),
        ("compile SOURCE", "-o"),
        ("compile SOURCE --emit poetry", "poetry"),
        ("compile ARTIFACT -o out", "compiled already"),
        ("run ARTIFACT -O1", "compiled already"),
        ("inspect ARTIFACT --shape ids=1x2", "--shape"),
        ("bench ARTIFACT --target cpu", "--target"),
        ("bench ARTIFACT --dim sq=1 --csv out", '"batch", "seq"'),
    ],
)
def test_a_wrong_call_exits_with_2(source, artifact, call, reason):
    paths = {"SOURCE": source, "ARTIFACT": artifact}
    assert reason in refusal(*(paths.get(word, word) for word in call.split()), status=2)


def test_a_missing_file(source):
    assert "No such file" in refusal("compile", "absent.onnx", "-o", "out")
    assert "No such file" in refusal("run", source, "-i", "absent.npz")
    assert "absent/out" in refusal("compile", source, "-o", "absent/out")


@pytest.mark.parametrize("kind", ["empty", "cut off", "not ONNX"])
def test_a_bad_source_leaves_the_output_alone(source, kind):
    whole = source.read_bytes()
    content = {"empty": b"", "cut off": whole[: len(whole) // 2], "not ONNX": b"\x89PNG\r\n" * 9}
    Path("bad.onnx").write_bytes(content[kind])
    Path("out").write_text("precious")
    assert "bad.onnx" in refusal("compile", "bad.onnx", "-o", "out")
    assert Path("out").read_text() == "precious"


def test_a_cut_off_artifact(artifact):
    Path("bad.trivet").write_bytes(artifact.read_bytes()[:-1])
    assert "cut off" in refusal("inspect", "bad.trivet")


def test_an_unsupported_operator():
    assert "Levitate" in refusal("compile", save_unary("odd.onnx", "Levitate"), "-o", "out")


def test_a_size_without_a_value(artifact):
    assert "--dim seq=N" in refusal("run", artifact, "--dim", "batch=1")


@pytest.mark.parametrize(
    ("inputs", "reason"),
    [
        ({"idz": IDS}, 'no input "idz"; its inputs are: "ids"'),
        ({}, '"ids" is missing'),
        ({"ids": IDS, "bias": BIAS}, "--keep-input"),
        ({"ids": IDS.astype(np.float32)}, "expected int64[batch,seq], got float32[2,3]"),
        ({"ids": IDS[0]}, "the rank must be 2, not 1"),
        ({"ids": IDS + 1}, 'node "emb" (Gather): index 10 is out of range for an axis of 10'),
        ({"ids": IDS.astype(np.complex64)}, 'array "ids": its element type is "<c8"'),
    ],
)
def test_a_wrong_input(artifact, inputs, reason):
    np.savez("in.npz", **inputs)
    assert reason in refusal("run", artifact, "-i", "in.npz", "-o", "out.npz")


def test_a_wrong_fixed_size(source):
    np.savez("in.npz", ids=IDS)
    assert "axis 1 must be 8, not 3" in refusal("run", source, "--dim", "seq=8", "-i", "in.npz")


def test_a_bad_npz(artifact):
    def reason(content):
        Path("bad.npz").write_bytes(content)
        return refusal("run", artifact, "-i", "bad.npz", "-o", "out.npz")

    def zipped(member):
        with zipfile.ZipFile("zipped.npz", "w") as archive:
            archive.writestr("ids.npy", member)
        return Path("zipped.npz").read_bytes()

    np.save("ids.npy", IDS)
    array = Path("ids.npy").read_bytes()
    assert "is empty" in reason(b"")
    assert "numpy.savez" in reason(array)
    assert "cut off" in reason(zipped(array)[:-30])
    assert "damaged" in reason(zipped(array).replace(IDS.tobytes(), IDS[::-1].tobytes()))
    assert "not a NumPy array" in reason(zipped(b"plain words"))
    assert "within its header" in reason(zipped(array[:20]))
    assert "47 bytes for int64[2,3]" in reason(zipped(array[:-1]))
    assert "shape is damaged" in reason(zipped(array.replace(b"(2, 3)", b"(2,-3)")))


@pytest.mark.parametrize(
    "call",
    ["compile -o", "run -o", "bench --csv", "bench --json", "profile --trace", "profile --html"],
)
def test_the_model_is_never_overwritten(call):
    command, flag = call.split()
    model = Path(save_unary("relu.onnx", "Relu", shape=(2,)))
    before = model.read_bytes()
    assert "is the model itself" in refusal(command, model, flag, "./relu.onnx", status=2)
    assert model.read_bytes() == before


def test_verifies_a_source_and_an_artifact(source, artifact):
    np.savez("in.npz", ids=IDS)
    np.savez("good.npz", y=expected(IDS))
    np.savez("bad.npz", y=expected(IDS) + 1)
    assert '"y": agrees' in trivet("verify", source, "--dim", "batch=2", "--dim", "seq=3").stdout
    assert trivet("verify", source, "-i", "in.npz").stdout.startswith("Against the interpreter")
    assert trivet("verify", artifact).stdout == "All checksums match.\n"
    for model in (source, artifact):
        call = ("verify", model, "-i", "in.npz", "--expect")
        trivet(*call, "good.npz", "--rtol", "0", "--atol", "0")
        trivet(*call, "bad.npz", "--atol", "1")
        assert (
            '"y": differs, with a largest error of 1:' in trivet(*call, "bad.npz", status=1).stdout
        )
    assert "--rtol" in refusal("verify", source, "--rtol", "-1", status=2)
    assert "compiled already" in refusal("verify", artifact, "-O1", status=2)
    assert "--dim" in refusal("verify", source)


def test_verify_names_the_node_that_differs():
    np.savez("in.npz", x=np.float32([5e-39]))  # A denormal, which --fast-math takes for 0.
    done = trivet(
        "verify", save_unary("m.onnx", "Reciprocal"), "-i", "in.npz", "--fast-math", status=1
    )
    assert done.stdout.endswith('The first to differ is node "only" (Reciprocal).\n')
