"""What the classes for text take as a source."""

import dataclasses
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeGuard

from trivet import _core
from trivet._errors import InputError
from trivet._hub import PREFIX, local_path
from trivet._model import Model, load
from trivet._options import CompileOptions, StrPath, option_names
from trivet._sources import resolve

_FOR_LOADING = "executor", "device", "seed", "cache", "cache_dir"
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(@[\w.-]+)?")
_FILE_ENDINGS = ".trivet", ".gguf", ".onnx", ".safetensors", ".json"


def open_model(
    source: StrPath | Model, options: CompileOptions, choices: Mapping[str, str]
) -> Model:
    """Loads an artifact, or else compiles the source with these `model_options` too."""
    if isinstance(source, Model):
        _refuse_options(options, allowed=("seed",))
        return source
    path = local_source(source)
    if not _core.names_artifact(path):
        if not Path(path).is_dir() and not is_gguf(Path(path)):
            what = "the folder of a checkpoint, a GGUF file or an artifact"
            raise InputError(f'"{path}" is not {what}')
        if isinstance(given := options.model_options or {}, Mapping):
            options = dataclasses.replace(options, model_options={**choices, **given})
    return load_or_compile(path, options)


def local_source(source: StrPath) -> str:
    """A name on the hub is downloaded."""
    if not isinstance(source, str | os.PathLike):
        kind = type(source).__name__
        raise InputError(f"the source should be a name on the hub, a path or a model, not {kind}")
    return local_path(PREFIX + source if _is_on_hub(source) else os.fsdecode(source))


def load_or_compile(path: str, options: CompileOptions) -> Model:
    if _core.names_artifact(path):
        _refuse_options(options, allowed=_FOR_LOADING)
        return load(path, executor=options.executor, device=options.device, seed=options.seed)
    resolved: Any = resolve(path, options)
    return Model(_core.compile(*resolved), options.executor, options.device, options.seed)


def is_gguf(path: Path) -> bool:
    """Some stores name their files by a hash."""
    path.stat()
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix.lower() == ".gguf" or file.read(4) == b"GGUF"


def _is_on_hub(source: StrPath) -> TypeGuard[str]:
    if not isinstance(source, str) or source.endswith(_FILE_ENDINGS) or Path(source).exists():
        return False
    return bool(_HUB_NAME.fullmatch(source))


def _refuse_options(options: CompileOptions, allowed: tuple[str, ...]) -> None:
    usual = CompileOptions()
    for name in option_names(options):
        if name not in allowed and getattr(options, name) != getattr(usual, name):
            raise InputError(f"{name} is for compiling, but this model is compiled already")
