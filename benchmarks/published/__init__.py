"""Published models of many kinds, for `benchmarks/models.py` and `tests/models`.

Each is downloaded or exported at its first use, and cached.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import ArrayLike

import trivet
from published import inputs
from published.inputs import Inputs
from trivet._compare.answers import Criterion, disagreement
from trivet._compare.engines import Setup
from trivet._compare.exports import MODEL_FILE, draft_in, export_folder
from trivet._compare.worker import in_fresh_process


@dataclass(frozen=True)
class Published:
    repository: str
    part: str  # An ONNX file in the repository, or else a class in `published.networks`.
    make_inputs: Callable[..., Inputs]  # Takes the repository, and the sizes by name.
    # The first are timed. The last are traced, so they are distinct, and none is 0 or 1.
    sizes: Sequence[Mapping[str, int]]
    criterion: Criterion = disagreement

    def inputs(self, sizes: Mapping[str, int]) -> Inputs:
        return self.make_inputs(self.repository, **sizes)

    def setup(self) -> Setup:
        return Setup(self.repository, self.path(), trivet.get_num_threads())

    def path(self) -> Path:
        if self.part.endswith(".onnx"):
            return Path(hf_hub_download(self.repository, self.part))
        folder = export_folder(f"hf:{self.repository}") / self.part
        if not folder.exists():
            with draft_in(folder.parent) as draft:
                in_fresh_process(_export, self, draft / MODEL_FILE)
                draft.rename(folder)
        return folder / MODEL_FILE


def _export(model: Published, path: Path) -> None:
    from published import networks  # Only this process imports PyTorch.

    network = getattr(networks, model.part)(model.repository)
    network.export(model.inputs(model.sizes[-1]), path, model.criterion)


def _divergence(outputs: Sequence[ArrayLike], expected: Sequence[ArrayLike]) -> str | None:
    """Compares a quantised encoder's sentence embeddings, and the token states that they average.

    A float's last bit can move an activation by a whole step, and each layer spreads that. So the
    states have a lower bound: ONNX Runtime's own, with and without its optimiser, fall to 0.996.
    """
    (got,), (wanted,) = np.asarray(outputs, np.float64), np.asarray(expected, np.float64)
    if got.shape != wanted.shape:
        return f"the output has shape {got.shape}, not {wanted.shape}"
    for what, a, b, least in (
        ("embeddings", got.mean(axis=1), wanted.mean(axis=1), 0.999),
        ("states", got, wanted, 0.995),
    ):
        cosine = np.vdot(a, b) / (np.linalg.norm(a) * np.linalg.norm(b))
        if not cosine >= least:
            return f"the {what} have a cosine of {cosine:.5f}, which is under {least}"
    return None


def _each(names: str, *rows: Sequence[int]) -> list[dict[str, int]]:
    return [dict(zip(names.split(), row, strict=True)) for row in rows]


MODELS = {
    "vit": Published(
        "google/vit-base-patch16-224", "Classifier", inputs.images, _each("batch", [1], [2])
    ),
    "dinov2": Published(
        "facebook/dinov2-small",
        "Backbone",
        inputs.images,
        _each("batch height width", [1, 224, 224], [1, 518, 518], [2, 98, 154]),
    ),
    "detr": Published(
        "facebook/detr-resnet-50",
        "Detector",
        inputs.padded_images,
        _each("batch height width", [1, 480, 640], [1, 333, 250], [2, 160, 224]),
    ),
    "whisper-encoder": Published(
        "openai/whisper-tiny",
        "SpeechEncoder",
        inputs.spectrograms,
        _each("batch", [1], [2]),
        # It magnifies rounding: ONNX Runtime is itself 1e-4 away from PyTorch in float64.
        partial(disagreement, tolerance=5e-4),
    ),
    "whisper-decoder": Published(
        "openai/whisper-tiny",
        "SpeechDecoder",
        inputs.transcripts,
        _each("batch seq", [1, 32], [1, 1], [2, 9]),
    ),
    "t5-encoder": Published(
        "google-t5/t5-small",
        "TextEncoder",
        inputs.texts,
        _each("batch seq", [1, 128], [1, 1], [1, 300], [3, 37]),
    ),
    "t5-decoder": Published(
        "google-t5/t5-small",
        "TextDecoder",
        inputs.translations,
        _each("batch seq source", [1, 32, 128], [1, 1, 5], [3, 9, 37]),
    ),
    "distilgpt2": Published(
        "distilbert/distilgpt2",
        "CachedDecoder",
        inputs.continuations,
        _each("batch seq past", [1, 1, 127], [1, 32, 0], [1, 1, 0], [2, 5, 9]),
    ),
    "piper": Published(
        "rhasspy/piper-voices",
        f"{inputs.VOICE}.onnx",
        inputs.phonemes,
        _each("words", [13], [1], [5]),
        # ONNX Runtime's own waves, with and without its optimiser, are 8e-5 apart.
        partial(disagreement, tolerance=5e-4),
    ),
    "minilm-int8": Published(
        "Xenova/all-MiniLM-L6-v2",
        "onnx/model_quantized.onnx",
        inputs.typed_texts,
        _each("batch seq", [1, 128], [1, 7], [3, 37]),
        _divergence,
    ),
}
