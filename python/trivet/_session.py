"""`trivet.InferenceSession`: ONNX Runtime's interface to a model."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trivet._devices import is_usable
from trivet._errors import InputError
from trivet._options import CodeOptions, parse
from trivet._sources import Source
from trivet._specialise import Declared, Specialiser

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"

Provider = str | tuple[str, Mapping[str, Any]]

# By ONNX's numbers.
TYPE_NAMES = {
    1: "float",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    9: "bool",
    10: "float16",
    11: "double",
    12: "uint32",
    13: "uint64",
    16: "bfloat16",
}


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. A size is a number, a name, or None if it has neither."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    custom_metadata_map: dict[str, str]
    description: str
    domain: str
    graph_description: str
    graph_name: str
    producer_name: str
    version: int


class InferenceSession:
    """Stands in for `onnxruntime.InferenceSession`. Threads may run it at once.

    Without a `target`, it runs on the first of `providers` that can be used. Of their options only
    CUDA's `device_id` has an effect, and of `sess_options` none: the threads are the process's (see
    `set_num_threads`). It also takes `opt_level`, `precision`, `fast_math`, `executor` and `seed`,
    as `compile` does.
    """

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: Any = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        target: str | None = None,
        seed: int | None = None,
        **options: Any,
    ) -> None:
        offered = _with_options(providers or (), provider_options or ())
        gpu = str(offered.get(CUDA, {}).get("device_id", 0))
        target = target or _choose_target(list(offered), gpu)
        if not isinstance(target, str) or "," in target:
            raise InputError(
                f"a session runs on this machine, and takes one target, not {target!r}"
            )
        on_gpu = target.startswith("cuda")
        self._providers = {CUDA: {"device_id": gpu}, CPU: {}} if on_gpu else {CPU: {}}
        code = parse(CodeOptions, {"target": target, **options})
        self._model = Specialiser(path_or_bytes, code, f"cuda:{gpu}" if on_gpu else None, seed)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        """Returns the outputs that are named, or else all of them."""
        known = [output.name for output in self._model.outputs]
        for name in output_names or ():
            if name not in known:
                raise InputError(f'the model has no output "{name}"; its outputs are {known}')
        outputs = self._model.run(input_feed)
        return [outputs[name] for name in output_names or known]

    def get_inputs(self) -> list[NodeArg]:
        return [_describe(value) for value in self._model.inputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The weights that a feed may replace. Doing so first compiles the model again."""
        return [_describe(value) for value in self._model.weights]

    def get_outputs(self) -> list[NodeArg]:
        """The outputs as the file declares them. The compiled model fills in what it leaves out."""
        described = [_describe(value) for value in self._model.outputs]
        compiled = self._model.general_model
        for i, found in enumerate(compiled.outputs if compiled else ()):
            if self._model.outputs[i].shape is None:
                name = {"float32": "float", "float64": "double"}.get(found.dtype.name, found.dtype)
                described[i] = NodeArg(found.name, f"tensor({name})", list(found.shape))
        return described

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(**self._model.metadata)

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: dict(options) for name, options in self._providers.items()}


def _with_options(
    providers: Sequence[Provider], options: Sequence[Mapping[str, Any]]
) -> dict[str, Mapping[str, Any]]:
    """ONNX Runtime takes a provider's options beside its name, or in a list of their own."""
    pairs = zip(providers, itertools.chain(options, itertools.repeat({})), strict=False)
    return dict((entry, given) if isinstance(entry, str) else entry for entry, given in pairs)


def _choose_target(providers: list[str], gpu: str) -> str:
    """As in ONNX Runtime, the CPU stands in for the others, and not in silence."""
    preferred = providers[: providers.index(CPU)] if CPU in providers else providers
    if CUDA in preferred and is_usable(f"cuda:{gpu}"):
        return "cuda"
    if preferred:
        hint = '; with target="cuda", an error says why' if CUDA in preferred else ""
        message = f"Trivet can use none of {preferred}, and runs this on the CPU{hint}"
        warnings.warn(message, stacklevel=3)
    return "cpu"


def _describe(value: Declared) -> NodeArg:
    shape = [None if size == "" else size for size in value.shape or ()]
    return NodeArg(value.name, f"tensor({TYPE_NAMES.get(value.element_type, 'undefined')})", shape)
