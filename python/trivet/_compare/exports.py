"""The cache of exported models."""

import hashlib
import importlib.metadata
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trivet._compare.names import is_named
from trivet._compare.worker import in_fresh_process

MODEL_FILE = "model.onnx"


def model_file(model: str, batch: int | None = None) -> Path:
    return _exported(model, batch) if is_named(model) else Path(model)


def _exported(name: str, batch: int | None) -> Path:
    """The ONNX file of a named model, exported at the first call.

    A text model has a symbolic batch and length. An image model has fixed dimensions, which is what
    other engines do best with; without a `batch`, its batch, height and width are symbolic.
    """
    folder = export_folder(name)
    text, images = folder / "text-eager", folder / f"images-{batch or 'any'}"
    if not text.exists() and not images.exists():
        with draft_in(folder) as draft:
            path = draft / MODEL_FILE
            reads_text = in_fresh_process(_export, name, path, batch)
            draft.rename(text if reads_text else images)
    return (text if text.exists() else images) / MODEL_FILE


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "trivet"


def export_folder(name: str) -> Path:
    exporter = f"dynamo-{importlib.metadata.version('torch')}"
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


def _export(name: str, path: Path, batch: int | None) -> bool:
    from trivet._compare.exporter import export_network  # Only this process imports PyTorch.

    return export_network(name, path, batch)
