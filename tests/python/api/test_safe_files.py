"""A file runs no code that its name does not allow, and no output replaces a source."""

import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from numpy.testing import assert_array_equal
from small_models import B, W, X, linear
from torch_cases import trace

import trivet
from trivet.tvm import relay

UNTRUSTED = ["upload.onnx", "UPLOAD.ONNX", "a-symbol.json", "upload.onnx.1"]


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(*arguments):
    return subprocess.run(["trivet", *arguments], capture_output=True, text=True)


@pytest.fixture(scope="module", params=["export", "script"])
def archive(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("torch") / "net.pt2"
    net, x = torch.nn.Linear(2, 2).eval(), torch.ones(1, 2)
    if request.param == "export":
        torch.export.save(torch.export.export(net, (x,)), path)
    else:
        trace(net, x).save(path)
    assert zipfile.is_zipfile(path)
    return path


def test_only_pytorchs_names_reach_its_unpickler(archive, monkeypatch):
    monkeypatch.setattr(torch.export, "load", lambda *_, **__: pytest.fail("unpickled"))
    monkeypatch.setattr(torch.jit._serialization, "load", lambda *_, **__: pytest.fail("unpickled"))
    content = archive.read_bytes()
    sources = [
        content,
        bytearray(content),
        *(shutil.copy(archive, name) for name in [*UNTRUSTED, "tmp8f3k"]),
    ]
    for source in sources:
        for use in (trivet.compile, trivet.import_model, trivet.verify):
            with pytest.raises(trivet.ModelError, match=r"PyTorch's.*\.pt2"):
                use(source)
    for use in (trivet.InferenceSession, relay.frontend.from_onnx):
        with pytest.raises(trivet.ModelError):
            use(str(archive))


@pytest.mark.parametrize("name", UNTRUSTED)
def test_a_file_that_claims_a_checked_format_runs_no_machine_code(name):
    trivet.compile(linear(), dims={"batch": 2}).save("m.trivet")
    shutil.copy("m.trivet", name)
    for verb in ("run", "bench", "profile", "verify", "inspect"):
        done = command(verb, name)
        assert done.returncode == 1
        assert "holds machine code" in done.stdout + done.stderr
    for source in (name, Path(name).read_bytes()):
        with pytest.raises(trivet.ModelError, match="holds machine code"):
            trivet.verify(source, {"x": X}, expected={"y": X @ W + B})
    assert command("run", shutil.copy("m.trivet", "M.TRIVET")).returncode == 0


def test_an_artifact_is_neither_saved_nor_loaded_under_a_checked_name():
    model = trivet.compile(linear())
    model.save("m.trivet")
    with pytest.raises(trivet.InputError, match="a file without machine code"):
        trivet.load(shutil.copy("m.trivet", "upload.onnx"))
    with pytest.raises(trivet.InputError, match="a file without machine code"):
        model.save("m.onnx")
    assert_array_equal(trivet.load(shutil.copy("m.trivet", "m.bin"))(X), X @ W + B)


@pytest.mark.parametrize("name", ["m.onnx_data", "weights.bin", "link"])
def test_no_output_replaces_what_a_model_is_read_from(name):
    data = Path("weights.bin" if name == "link" else name)
    source = linear()
    for weight in source.graph.initializer:
        weight.CopyFrom(
            onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight), weight.name)
        )
    onnx.save(source, "m.onnx", save_as_external_data=True, location=data.name, size_threshold=0)
    Path("link").symlink_to(data)
    np.savez("in.npz", x=X)
    before = data.read_bytes()
    for call in (
        ["compile", "-o"],
        ["run", "-i", "in.npz", "-o"],
        ["bench", "--dim", "batch=1", "--csv"],
        ["bench", "--shape", "absent=1", "--json"],
    ):
        done = command(*call, name, "m.onnx")
        assert done.returncode == (2 if "bench" in call else 1)
        assert name in done.stderr
    done = subprocess.run(["trivet-compare", "m.onnx", "--csv", name], capture_output=True)
    assert done.returncode == 2
    with pytest.raises(trivet.InputError, match=name):
        trivet.compile("m.onnx").save(name)
    assert data.read_bytes() == before


@pytest.mark.parametrize("name", ["in.npz", "w.npz"])
def test_no_output_replaces_the_inputs_or_the_params(name):
    onnx.save(linear(), "m.onnx")
    np.savez("in.npz", x=X)
    np.savez("w.npz", w=W)
    before = Path(name).read_bytes()
    done = command("run", "m.onnx", "--params", "w.npz", "-i", "in.npz", "-o", name)
    assert "would be lost" in done.stderr
    assert Path(name).read_bytes() == before


def test_answers_to_random_inputs_are_saved_only_if_asked_for():
    onnx.save(linear(), "m.onnx")
    call = ["run", "m.onnx", "--dim", "batch=2", "-o", "out.npz"]
    done = command(*call)
    assert (done.returncode, Path("out.npz").exists()) == (2, False)
    assert "-i FILE.npz" in done.stderr
    assert command(*call, "--sample-inputs").returncode == 0
    x = trivet.compile(linear()).sample_inputs({"batch": 2})["x"]
    np.testing.assert_allclose(np.load("out.npz")["y"], x @ W + B, rtol=1e-5, atol=1e-5)


def built(buffer):
    graph = trivet.Graph()
    graph.output("y", graph.input("x", X.shape) @ graph.param("w", buffer) + B)
    return graph


def assigned(buffer):
    graph = trivet.import_model(linear())
    graph.params["w"] = buffer
    return graph


def imported(buffer):
    return trivet.import_model(linear(), params={"w": buffer})


@pytest.mark.parametrize("make", [built, assigned, imported])
@pytest.mark.parametrize("wrap", [np.array, torch.tensor])
def test_a_graph_keeps_the_values_that_it_was_given(make, wrap):
    buffer = wrap(W)
    graph = make(buffer)
    buffer[:] = 0
    assert_array_equal(trivet.compile(graph)(X), X @ W + B)


def test_a_graph_keeps_a_modules_weights_and_the_zoos_params():
    net, x = torch.nn.Linear(2, 2).eval(), torch.ones(1, 2)
    graph, expected = trivet.import_model(net, example_inputs=x), net(x).detach()
    net.weight.data.zero_()
    torch.testing.assert_close(trivet.compile(graph)(x), expected)

    bias = np.arange(10, dtype=np.float32)
    graph = trivet.import_model("zoo:mlp", params={"fc3_bias": bias})
    image, shapes = np.zeros((1, 1, 28, 28), "f"), {"data": ("n", 1, 28, 28)}
    expected = trivet.compile(graph)(image)
    bias[:] = 0
    for options in ({}, {"shapes": shapes}):
        np.testing.assert_allclose(trivet.compile(graph, **options)(image), expected, rtol=1e-5)
