"""Models in a cache that `huggingface_hub` has filled, where each file is a link to a blob."""

import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from huggingface_hub import constants, file_download, hf_hub_download
from huggingface_hub.utils import XetFileData
from small_models import B, W, X, linear
from text_models import assert_agrees, tiny

import trivet

COMMIT = "c" * 40
Download = Callable[..., Path]


@pytest.fixture
def download(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Download:
    """Fetches the files of a folder, which stands in for the hub's servers and for nothing else."""

    def download(folder: Path, shared: tuple[str, ...]) -> Path:
        def describe(*, filename: str, **_: Any) -> tuple[Any, ...]:
            file = folder / filename
            digest = hashlib.sha256(file.read_bytes()).hexdigest()
            xet = XetFileData(digest, "") if filename.endswith(shared) else None
            return str(file), digest, COMMIT, file.stat().st_size, xet, None

        def fetch(*, url_to_download: str, destination_path: Path, **_: Any) -> None:
            shutil.copy(url_to_download, destination_path)

        monkeypatch.setattr(file_download, "_get_metadata_or_catch_error", describe)
        monkeypatch.setattr(file_download, "_download_to_tmp_and_move", fetch)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)
        cache = tmp_path / "hub"
        for file in [str(x.relative_to(folder)) for x in folder.rglob("*") if x.is_file()]:
            link = Path(hf_hub_download("owner/model", file, cache_dir=cache))
            assert link.resolve().is_relative_to(cache / "blobs") == file.endswith(shared)
        return cache / "models--owner--model/snapshots" / COMMIT

    return download


@pytest.fixture
def exported(tmp_path: Path) -> Path:
    (tmp_path / "model/onnx").mkdir(parents=True)
    path = tmp_path / "model/onnx/model.onnx"
    onnx.save(linear(), path, save_as_external_data=True, location="data", size_threshold=0)
    return tmp_path / "model"


@pytest.mark.parametrize("shared", [(), (".safetensors",)], ids=str)
def test_shards(download: Download, shared: tuple[str, ...], tmp_path: Path) -> None:
    oracle = tiny("Bert")
    oracle.save_pretrained(tmp_path / "model", max_shard_size=8000)
    assert_agrees(trivet.compile(download(tmp_path / "model", shared)), oracle)


@pytest.mark.parametrize("shared", [(), ("data",), (".onnx",), (".onnx", "data")], ids=str)
def test_external_data(download: Download, shared: tuple[str, ...], exported: Path) -> None:
    model = trivet.compile(download(exported, shared) / "onnx/model.onnx")
    np.testing.assert_array_equal(model(X), X @ W + B)


@pytest.mark.parametrize("place", ["token", "hub/token", "hub/models--owner--model/refs/token"])
@pytest.mark.parametrize("hops", [1, 2])
def test_no_link_leads_out_of_the_blobs(
    download: Download, exported: Path, place: str, hops: int, tmp_path: Path
) -> None:
    folder = download(exported, ("data",)) / "onnx"
    shutil.copy(exported / "onnx/data", tmp_path / place)
    link = folder / "data" if hops == 1 else folder / (folder / "data").readlink()
    link.unlink()
    link.symlink_to(tmp_path / place)
    with pytest.raises(trivet.ModelError, match="outside the model's folder"):
        trivet.compile(folder / "model.onnx")


def test_a_folder_of_blobs_that_is_not_the_hubs(download: Download, exported: Path) -> None:
    folder = download(exported, ("data",))
    (folder.parents[2] / "blobs/.huggingface-shared-blobs").unlink()
    with pytest.raises(trivet.ModelError, match="outside the model's folder"):
        trivet.compile(folder / "onnx/model.onnx")
