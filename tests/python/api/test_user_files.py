"""Files as people and their tools save them. Each gives the result of the clean file."""

import codecs
import io
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from mxnet_files import Export
from numpy.testing import assert_array_equal
from small_models import B, W, X, identity, linear
from text_models import assert_agrees, tiny
from torch_cases import trace

import trivet

Y = X @ W + B
POINTER = (
    "version https://git-lfs.github.com/spec/v1\n"
    "oid sha256:4d7a214614ab2935c943f9e0ff69d22eadbb8f32b1258daaa5e2ca24d17e2393\n"
    "size 440449768\n"
)
LATIN_1 = os.fsdecode(b"mod\xe8les")
IS_A_POINTER = '" is a Git LFS pointer'


def command(*arguments, status=0):
    """What it writes to stderr."""
    done = subprocess.run([*map(str, arguments)], capture_output=True, errors="replace")
    assert done.returncode == status, done.stderr
    return done.stderr


def run(model, inputs, outputs="out.npz"):
    command("trivet", "run", model, "-i", inputs, "-o", outputs)
    with np.load(outputs) as arrays:
        return arrays["y"]


def save_with_external_data(path, location):
    onnx.save(linear(), path, save_as_external_data=True, location=location, size_threshold=0)


def save_as_on_windows(path, text):
    Path(path).write_bytes(codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode())


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def artifact(tmp_path_factory):
    path = tmp_path_factory.mktemp("artifact") / "linear.trivet"
    trivet.compile(linear()).save(path)
    return path


@pytest.fixture(scope="module")
def bert():
    return tiny("Bert")


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i2", "i4", "i8", "u8", "u1", "?"])
def test_every_order_of_axes_and_bytes(dtype):
    x = (np.arange(24).reshape(2, 3, 4) % 7 * 31).astype(dtype)
    trivet.compile(identity(dtype, x.shape)).save("m.trivet")
    for save in (np.savez, np.savez_compressed):
        for axes, byte_order in ("C<", "F<", "C>", "F>"):
            save("in.npz", x=x.astype(byte_order + dtype, order=axes))
            assert_array_equal(run("m.trivet", "in.npz"), x, strict=True)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("name", ["x.npy", "x.NPY"])
def test_an_npy_alone_or_zipped_by_hand(artifact, name, version):
    with Path(name).open("wb") as file:
        np.lib.format.write_array(file, X.astype(">f4", order="F"), version)
    with zipfile.ZipFile("in.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(name)
    assert_array_equal(run(artifact, name), Y)
    assert_array_equal(run(artifact, "in.npz"), Y)


def test_an_npy_from_python_2(artifact):
    np.save(content := io.BytesIO(), X)
    assert b"(2, 4), }  " in content.getvalue()
    Path("x.npy").write_bytes(content.getvalue().replace(b"(2, 4), }  ", b"(2L, 4L), }"))
    assert_array_equal(run(artifact, "x.npy"), Y)


def test_outputs_are_read_back_whatever_their_name(artifact):
    np.savez("in.npz", x=X)
    assert_array_equal(run(artifact, "in.npz", "y.npy"), Y)
    command("trivet", "verify", artifact, "-i", "in.npz", "--expect", "y.npy")


@pytest.mark.parametrize("x", [X.astype(">c8"), X.astype(str), X.astype(object)], ids=str)
def test_an_npy_of_other_things_than_real_numbers(artifact, x):
    np.save("x.npy", x)
    message = command("trivet", "run", artifact, "-i", "x.npy", status=1)
    assert f'"x.npy": its element type is "{x.dtype.str}"' in message


def test_weights_in_any_order():
    np.savez_compressed("params.npz", w=(-W).astype(">f4", order="F"))
    np.save("w.npy", (-W).astype(">f4", order="F"))
    for params in ("params.npz", "w.npy"):
        assert_array_equal(trivet.compile(linear(), params=params)(X), B - X @ W)


def test_a_config_edited_on_windows(bert):
    bert.save_pretrained("bert", max_shard_size=8000)
    for name in ("config.json", "model.safetensors.index.json"):
        text = Path("bert", name).read_text().replace(",\n", ",  // Café.\n\n")
        save_as_on_windows(Path("bert", name), f"\n/* Edited\nby hand. */\n{text}\n\n// The end.")
    assert_agrees(trivet.compile("bert"), bert)


def test_a_slip_in_a_config_has_its_line():
    save_as_on_windows("config.json", '{\n\n  "model_type": bert\n}')
    with pytest.raises(trivet.ModelError, match=r"config\.json.* not valid JSON.* on line 3$"):
        trivet.compile(".")


def test_a_graph_edited_on_windows():
    text = '# Café.\n\ngraph {\n  x = input f32[n,4]  # Any n.\n\n  y = neg(x)\n  output "y" y\n}\n'
    save_as_on_windows("graph.txt", text)
    assert_array_equal(trivet.compile("graph.txt")(X), -X)


def test_an_mxnet_symbol_edited_on_windows():
    export = Export("layers")
    save_as_on_windows(export.symbol.name, "\n" + export.symbol.read_text())
    shutil.copy(export.params, ".")
    export.check(trivet.compile(export.symbol.name, **export.options()))


# The second is as macOS spells accents.
@pytest.mark.parametrize("name", ["mes modèles 模型", "mode\u0300les", LATIN_1])
def test_spaces_accents_and_capitals(name):
    Path("saved").mkdir()
    save_with_external_data("saved/m.onnx", "poids à part.DATA")
    np.savez("saved/in.npz", x=X)
    folder = Path("saved").rename(name)
    source = (folder / "m.onnx").rename(folder / f"{name}.ONNX")
    inputs = (folder / "in.npz").rename(folder / f"{name}.NPZ")

    model = trivet.compile(source)
    model.save(folder / "é.TRIVET")
    assert_array_equal(trivet.load(folder / "é.TRIVET")(X), Y)
    assert_array_equal(trivet.InferenceSession(source).run(None, {"x": X})[0], Y)
    assert trivet.verify(source, inputs, expected={"y": Y})
    command("trivet", "compile", source, "-o", folder / "à.TRIVET")
    assert_array_equal(run(folder / "à.TRIVET", inputs, folder / "sortie ü.NPZ"), Y)


def test_a_profile_with_accents_and_capitals(artifact):
    model = shutil.copy(artifact, f"{LATIN_1}.TRIVET")
    page, events = Path("é à.HTML"), Path("é à.JSON")
    command("trivet", "profile", model, "--dim", "batch=1", "--html", page, "--trace", events)
    assert "</html>" in page.read_text("utf-8")
    assert "traceEvents" in events.read_text("utf-8")


def test_a_cache_folder_with_spaces_and_accents():
    folder = Path("mémoire cache 缓存")
    for _ in range(2):
        trivet.clear_cache()
        assert_array_equal(trivet.compile(linear(), cache_dir=folder)(X), Y)
    assert trivet.cache_info().hits == 1
    assert len(list(folder.iterdir())) == 1


def test_a_folder_in_capitals(bert):
    folder = Path("modèle de texte")
    bert.save_pretrained(folder)
    (folder / "config.json").rename(folder / "config.JSON")
    weights = (folder / "model.safetensors").rename(folder / "MODEL.SAFETENSORS")
    assert_agrees(trivet.compile(folder), bert)
    with pytest.raises(trivet.ModelError, match="holds only weights"):
        trivet.compile(weights)
    assert "is the model itself" in command("trivet", "compile", folder, "-o", weights, status=2)


def test_mxnet_files_in_capitals():
    export = Export("layers")
    shutil.copy(export.params, "réseau 1-0003.PARAMS")
    symbol = shutil.copy(export.symbol, "réseau 1-SYMBOL.JSON")
    export.check(trivet.compile(symbol, **export.options()))


def test_pytorch_files_in_capitals():
    module, x = torch.nn.ReLU(), torch.from_numpy(X - 3)
    torch.export.save(torch.export.export(module, (x,)), "a.pt2")
    trace(module, x).save("a.pt")
    for saved, name, examples in (("a.pt2", f"{LATIN_1}.PT2", None), ("a.pt", "é 1.PT", x)):
        model = trivet.compile(Path(saved).rename(name), example_inputs=examples)
        assert_array_equal(model(X - 3), np.maximum(X - 3, 0))


def test_a_list_of_models_to_compare():
    onnx.save(linear(), "mon modèle.ONNX")
    save_as_on_windows("LIST.TXT", "# Café.\n\n  mon modèle.ONNX  # The only one.\n")
    flags = "--vs", "onnxruntime", "--rounds", 1, "--csv", "résultats 1.CSV"
    command("trivet-compare", "--models", "LIST.TXT", *flags)
    assert Path("résultats 1.CSV").read_text("utf-8").count("mon modèle.ONNX") == 2


@pytest.mark.parametrize("name", ["m.onnx", "m-symbol.json", "m.pt", "m.pt2", "m.trivet"])
def test_a_pointer_for_a_model(name):
    Path(name).write_text(POINTER)
    for read in (trivet.compile, trivet.load, trivet.InferenceSession):
        with pytest.raises(trivet.ModelError, match=name + IS_A_POINTER):
            read(name)
    assert name + IS_A_POINTER in command("trivet", "run", name, status=1)


def test_a_pointer_for_external_data():
    save_with_external_data("m.onnx", "m.data")
    Path("m.data").write_text(POINTER)  # Longer than the weights, so it could pass for them.
    with pytest.raises(trivet.ModelError, match="m.data" + IS_A_POINTER):
        trivet.compile("m.onnx")


def test_a_pointer_for_a_shard(bert):
    bert.save_pretrained("bert", max_shard_size=8000)
    shard = max(Path("bert").glob("*.safetensors"))
    shard.write_text(POINTER, newline="\r\n")
    with pytest.raises(trivet.ModelError, match=shard.name + IS_A_POINTER):
        trivet.compile("bert")


def test_a_pointer_for_mxnet_weights():
    export = Export("layers")
    shutil.copy(export.symbol, ".")
    Path(export.params.name).write_text(POINTER)
    with pytest.raises(trivet.ModelError, match=export.params.name + IS_A_POINTER):
        trivet.compile(export.symbol.name, **export.options())


def test_a_pointer_for_arrays(artifact):
    Path("a.npz").write_text(POINTER)
    assert "a.npz" + IS_A_POINTER in command("trivet", "run", artifact, "-i", "a.npz", status=1)
    with pytest.raises(trivet.InputError, match="params: .*a.npz" + IS_A_POINTER):
        trivet.compile(linear(), params="a.npz")
