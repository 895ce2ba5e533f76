"""The cache of exported models."""

import hashlib
import importlib.metadata
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trivet._compare.worker import in_fresh_process

MODEL_FILE = "model.onnx"
MXNET_SUFFIX = "-symbol.json"


def is_named(model: str) -> bool:
    return model.startswith(("hf:", "random:", "torchvision:", "classic:"))


def is_mxnet(model: str) -> bool:
    return model.lower().endswith(MXNET_SUFFIX)


def model_file(model: str, batch: int | None = None) -> Path:
    return exported(model, batch) if is_named(model) else Path(model)


def exported(
    name: str, batch: int | None = None, *, dynamo: bool = True, attention: str = "eager"
) -> Path:
    """The ONNX file of a named model, exported at the first call.

    A text model has a symbolic batch and length. An image model has fixed sizes, which is what
    other engines do best with; without a `batch`, its batch, height and width are symbolic.
    `dynamo=False` picks PyTorch's older exporter. `attention` is a text model's form of it:
    "sdpa", the default of `transformers`, puts a guard against NaN after the softmax, which keeps
    OpenVINO from fusing attention.
    """
    folder = export_folder(name, dynamo=dynamo)
    text, images = folder / f"text-{attention}", folder / f"images-{batch or 'any'}"
    if not text.exists() and not images.exists():
        with draft_in(folder) as draft:
            path = draft / MODEL_FILE
            reads_text = in_fresh_process(_export, name, path, batch, dynamo, attention)
            draft.rename(text if reads_text else images)
    return (text if text.exists() else images) / MODEL_FILE


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "trivet"


def export_folder(name: str, *, dynamo: bool = True) -> Path:
    exporter = f"{'dynamo' if dynamo else 'torchscript'}-{importlib.metadata.version('torch')}"
    return cache_folder() / "models" / _cache_name(name) / exporter


def _cache_name(name: str) -> str:
    """A folder is known by its place and its files, since it can be retrained or replaced."""
    folder = Path(name.removeprefix("hf:")).resolve()
    if not name.startswith("hf:") or not folder.is_dir():
        return name.replace(":", "--").replace("/", "--")
    files = sorted(file for file in folder.iterdir() if file.is_file())
    state = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return f"folder--{hashlib.sha256(repr(state).encode()).hexdigest()[:16]}"


@contextmanager
def draft_in(folder: Path) -> Iterator[Path]:
    """A folder to fill and rename: a file and its external data appear together, or not at all."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        draft = Path(temporary) / "draft"
        draft.mkdir()
        yield draft


def _export(name: str, path: Path, batch: int | None, dynamo: bool, attention: str) -> bool:
    from trivet._compare.networks import export_network  # Only this process imports PyTorch.

    return export_network(name, path, batch, dynamo, attention)
