"""What a source is for, and so which class opens it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from trivet._model import Model
from trivet._options import CompileOptions, StrPath, parse
from trivet._text.embedder import Embedder
from trivet._text.generator import Generator
from trivet._text.reranker import Reranker
from trivet._text.sources import is_gguf, load_or_compile, local_source
from trivet._text.tokenizer import read_settings

Task = Literal["generate", "embed", "rerank", "infer"]
Opened = Generator | Embedder | Reranker | Model

_CLASSES: dict[str, type[Generator | Embedder | Reranker]] = {
    "generate": Generator,
    "embed": Embedder,
    "rerank": Reranker,
}
_GENERATING = re.compile(r"\w+(ForCausalLM|LMHeadModel)|Gemma3ForConditionalGeneration")


def open_for_task(
    source: StrPath | Model, options: Mapping[str, Any], task: Task | None = None
) -> Opened:
    """Without a `task`, the source decides. For "infer" it is a plain model."""
    if not isinstance(source, Model):
        source = local_source(source)
        if task is None and "head" not in (options.get("model_options") or ()):
            task = _task_of_files(Path(source))
        if task not in _CLASSES:
            source = load_or_compile(source, parse(CompileOptions, options))
            options = {"seed": options.get("seed")}
    if isinstance(source, Model):
        task = task or _task_of_model(source)
        if task == "infer":
            return source
    return _CLASSES[str(task)](source, **options)


def _task_of_files(path: Path) -> Task | None:
    """Those for which less is compiled than by default."""
    if not path.is_dir():
        return "generate" if path.is_file() and is_gguf(path) else None

    def files(name: str) -> bytes | None:
        return (path / name).read_bytes() if (path / name).is_file() else None

    if b"Pooling" in (files("modules.json") or b""):
        return "embed"
    architectures = read_settings(files, "config.json").get("architectures") or ()
    return "generate" if any(_GENERATING.fullmatch(str(x)) for x in architectures) else None


def _task_of_model(model: Model) -> Task:
    if "generate" in model.entries:
        return "generate"
    outputs = {port.name: port.shape for port in model.outputs}
    if any(map(model._metadata, ("tokenizer.json", "vocab.txt"))):
        if "sentence_embedding" in outputs:
            return "embed"
        if outputs.get("logits") == ("batch", 1):
            return "rerank"
    return "infer"
