"""The cache of exported models."""

import importlib.metadata
import os
import tempfile
from pathlib import Path

from trivet._compare.worker import in_fresh_process

_FILE = "model.onnx"


def is_named(model: str) -> bool:
    return model.startswith(("hf:", "torchvision:"))


def exported(name: str, batch: int | None = None, *, dynamo: bool = True) -> Path:
    """The ONNX file of `hf:NAME` or `torchvision:NAME`, exported at the first call.

    A text model has a symbolic batch and length. An image model has fixed sizes, which is what
    other engines do best with; without a `batch`, its batch, height and width are symbolic.
    `dynamo=False` picks PyTorch's older exporter.
    """
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "trivet" / "models"
    exporter = f"{'dynamo' if dynamo else 'torchscript'}-{importlib.metadata.version('torch')}"
    folder = cache / name.replace(":", "--").replace("/", "--") / exporter
    text, images = folder / "text", folder / f"images-{batch or 'any'}"
    if not text.exists() and not images.exists():
        folder.mkdir(parents=True, exist_ok=True)
        # An export is a file and its external data. They appear together, or not at all.
        with tempfile.TemporaryDirectory(dir=folder) as temporary:
            draft = Path(temporary) / "draft"
            draft.mkdir()
            reads_text = in_fresh_process(_export, name, draft / _FILE, batch, dynamo)
            draft.rename(text if reads_text else images)
    return (text if text.exists() else images) / _FILE


def _export(name: str, path: Path, batch: int | None, dynamo: bool) -> bool:
    from trivet._compare.networks import export_network  # Only this process imports PyTorch.

    return export_network(name, path, batch, dynamo)
