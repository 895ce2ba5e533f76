"""Turns Python's kinds of sources and options into the compiler's."""

import importlib
import os
import sys
import zipfile
from collections.abc import Mapping
from numbers import Integral
from types import ModuleType
from typing import Any, Protocol

from trivet import _core
from trivet._arrays import dtype_name, own_copy
from trivet._calibration import Samples
from trivet._errors import InputError, ModelError
from trivet._graph import Graph
from trivet._hub import local_path
from trivet._options import Arrays, CompileOptions, StrPath


class ModelProto(Protocol):
    """`onnx.ModelProto`, known by its shape so that `onnx` need not be imported."""

    @property
    def opset_import(self) -> Any: ...

    def SerializeToString(self) -> bytes: ...  # noqa: N802


class PyTorchModel(Protocol):
    """A `torch.nn.Module` or a `torch.export.ExportedProgram`."""

    def named_parameters(self) -> Any: ...


Source = StrPath | bytes | bytearray | memoryview | ModelProto | PyTorchModel | Graph
Options = dict[str, Any]
CoreSource = str | bytes | _core.Graph

_ZIP_MAGIC = b"PK\3\4"
# PyTorch may run code as it loads a file, so content alone never sends one there.
_PYTORCH_ENDINGS = ".pt2", ".pt", ".pth", ".ts", ".jit", ".torchscript"


class ImportedGraph(Graph):
    """One of the zoo can be built again, for the options that change its weights' shapes."""

    def __init__(self, source: CoreSource, options: Options) -> None:
        if isinstance(params := options["params"], Mapping):
            options = {**options, "params": {name: own_copy(name, x) for name, x in params.items()}}
        self._adopt(_core.import_model(source, options))
        self._source = source if isinstance(source, str) and source.startswith("zoo:") else None
        self._options = options if self._source else {}
        self._ports = list(self.inputs), list(self.outputs.items())

    def _can_be_read_again(self) -> bool:
        ports = list(self.inputs), list(self.outputs.items())
        return self._source is not None and ports == self._ports


def resolve(source: Source, given: CompileOptions) -> tuple[CoreSource, Options]:
    """The source and the options, as the binding takes them."""
    options = plain_options(given)
    if (model := _pytorch_model(source)) is not None:
        source = _pytorch().read(model, options)
    elif options["example_inputs"] is not None:
        raise InputError("example_inputs is only for a PyTorch module")
    del options["example_inputs"]
    if not isinstance(source, Graph):
        return path_or_content(source), options
    if not source.outputs:
        raise InputError("the graph has no outputs: add one with its method output")
    kept = options["keep_inputs"] or ()
    replaced = {name: x for name, x in source.params._replaced.items() if name not in kept}
    options["params"] = _merged(replaced, options["params"])
    reshapes = options["shapes"] or options["model_options"]
    if reshapes and isinstance(source, ImportedGraph) and source._can_be_read_again():
        assert source._source is not None
        earlier = {name: x for name, x in source._options["params"].items() if name not in kept}
        options["params"] = _merged(earlier, options["params"])
        for name in ("shapes", "dims", "dtypes", "keep_inputs", "state", "model_options"):
            options[name] = _merged(source._options[name], options[name])
        return source._source, options
    return source._finished(), options


def _pytorch() -> ModuleType:
    """The front end, which imports PyTorch."""
    try:
        return importlib.import_module("trivet._torch.sources")
    except ModuleNotFoundError as error:
        raise ModelError(f"this model is PyTorch's, and reading it needs that: {error}") from error


def _pytorch_model(source: Source) -> Any:
    """`source` as an object of PyTorch, if it is one, or a file with one."""
    if torch := sys.modules.get("torch"):
        kinds = torch.nn.Module, torch.export.ExportedProgram, torch.jit.ScriptFunction
        if isinstance(source, kinds):
            return source
    path = os.fsdecode(source) if isinstance(source, str | os.PathLike) else ""
    if not path.lower().endswith(_PYTORCH_ENDINGS):
        refuse_pytorch_file(source)
        return None
    if not _is_zip(path):
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            parts = {name.rpartition("/")[2] for name in archive.namelist()}
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise ModelError(f'"{path}" is a zip file, as PyTorch\'s are, but is damaged') from error
    if parts & {"archive_format", "serialized_exported_program.json", "constants.pkl"}:
        # Given a name, PyTorch would want it to be UTF-8, and to end in .pt2.
        with open(path, "rb") as content:  # noqa: PTH123
            return _pytorch().load(content, is_script="constants.pkl" in parts)
    if "data.pkl" in parts:
        raise ModelError(f'"{path}" is from torch.save, and has no graph: use torch.export.save')
    return None


def refuse_pytorch_file(source: Source) -> None:
    """For a source that is meant to be in a format without code."""
    if _is_zip(source):
        subject = f'"{os.fsdecode(source)}"' if isinstance(source, str | os.PathLike) else "this"
        raise ModelError(
            f"{subject} is not an ONNX model but a zip file, as PyTorch's are, and those may run "
            "code. If you trust it, give trivet.compile its path, under a name that ends in .pt2 "
            "or .pt"
        )


def _is_zip(source: Source) -> bool:
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source[:4]) == _ZIP_MAGIC
    if not isinstance(source, str | os.PathLike) or not os.path.isfile(source):  # noqa: PTH113
        return False
    with open(source, "rb") as file:  # noqa: PTH123
        return file.read(4) == _ZIP_MAGIC


def _merged(first: Any, second: Any) -> Any:
    """Where either is of a wrong kind, the binding will say so."""
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return {**first, **second}
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return [*first, *second]
    return first if second is None else second


def plain_options(given: CompileOptions) -> Options:
    options = dict(vars(given))
    if isinstance(options["dtypes"], Mapping):
        options["dtypes"] = {name: dtype_name(x, "dtypes") for name, x in options["dtypes"].items()}
    if isinstance(options["model_options"], Mapping):
        options["model_options"] = {
            key: str(x).lower() if isinstance(x, Integral) else x
            for key, x in options["model_options"].items()
        }
    if isinstance(options["cache_dir"], os.PathLike):
        options["cache_dir"] = os.fsdecode(options["cache_dir"])
    if options["calibration"] is not None:
        options["calibration"] = Samples(options["calibration"])
    params = read_if_path("params", options["params"])
    return {**options, "params": {} if params is None else params}


def path_or_content(source: Source) -> str | bytes:
    if isinstance(source, str):
        return local_path(source)
    if isinstance(source, os.PathLike):
        return os.fsdecode(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    # Not by isinstance: from Python 3.12 on, that overlooks a protobuf message's fields.
    if hasattr(source, "opset_import") and hasattr(source, "SerializeToString"):
        return source.SerializeToString()
    raise InputError(
        'the source should be a path, "zoo:NAME", bytes, an onnx.ModelProto, a PyTorch model or a '
        f"trivet.Graph, not {type(source).__name__}"
    )


def read_if_path(keyword: str, arrays: Arrays | None) -> Mapping[str, Any] | None:
    if not isinstance(arrays, str | os.PathLike):
        return arrays
    try:
        return _core.read_params(os.fsdecode(arrays))
    except (InputError, ModelError) as error:
        raise InputError(f"{keyword}: {error}") from error
