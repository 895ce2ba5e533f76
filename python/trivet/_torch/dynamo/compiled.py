"""Compiles one of Dynamo's graphs for the weights that it is called with, and runs it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from trivet._compile import compile
from trivet._errors import InputError, ModelError
from trivet._model import Model
from trivet._options import CodeOptions, option_names
from trivet._torch.capture import capture
from trivet._torch.convert import Conversion, changed_inputs
from trivet._torch.decompose import decomposed
from trivet._torch.dynamo.layouts import Layouts
from trivet._torch.dynamo.replay import Replay, sets_grad_mode, tensor_attributes
from trivet._torch.dynamo.signature import Signature, example_of
from trivet._torch.dynamo.stamps import Stamp, span_of
from trivet._torch.writes import memory_of

_OPTIONS = ["freeze", *option_names(CodeOptions), "device", "cache", "cache_dir"]
# Weights that change between every two calls, such as a cache, soon become inputs.
_MAX_SHORT_LIVES = 3


def backend(
    module: Any,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> "CompiledGraph":
    """`options` are keywords of `trivet.compile`, and `freeze`. `mode` is Inductor's alone."""
    if unknown := [name for name in options or () if name not in _OPTIONS]:
        known = " ".join(_OPTIONS)
        raise InputError(f"torch.compile has no option {unknown[0]!r} for Trivet, only: {known}")
    if not isinstance(freeze := (options or {}).get("freeze"), bool | None):
        raise InputError(f"freeze should be True, False or None, not {freeze!r}")
    return CompiledGraph(module, example_inputs, dict(options or {}))


class _Variant(NamedTuple):
    """A model, for the sizes that its export covers."""

    model: Model
    changed: list[int]
    """The arguments whose new values follow the graph's own results."""


@dataclass
class _Frozen:
    """What was compiled for one state of the weights."""

    stamp: Stamp
    settings: list[float]
    short_lives: int
    """How many states in a row before it have each served a single call."""
    calls: int = 0
    variants: list[_Variant] = field(default_factory=list)


class _NoGradient(torch.autograd.Function):  # type: ignore[misc]
    """Gives results the history that they would have had, but one that cannot be followed."""

    @staticmethod
    def forward(context: Any, results: list[Any], *sources: Any) -> tuple[Any, ...]:
        return tuple(x.detach() for x in results)

    @staticmethod
    def backward(context: Any, *gradients: Any) -> None:
        raise ModelError(
            'torch.compile(backend="trivet") is for inference, and computes no gradients: train '
            "the module itself"
        )


class CompiledGraph:
    """Dynamo calls one graph for every module of a class, with that one's weights as arguments."""

    def __init__(self, module: Any, arguments: Sequence[Any], options: dict[str, Any]) -> None:
        nodes = list(module.graph.nodes)
        attributes = tensor_attributes(module)
        sources = [*module.graph.find_nodes(op="placeholder"), *attributes]
        examples = [example_of(node) for node in sources]
        results = [example_of(node) for node in nodes[-1].args[0]]
        self._module = module
        self._attributes = tuple(attributes.values())
        self._freeze = options.pop("freeze", None)
        self._signature = Signature(sources, [*arguments, *self._attributes], self._freeze)
        self._layouts = Layouts(examples, results)
        self._kinds = [_kind(x) for x in results]
        self._with_history = [i for i, x in enumerate(results) if _requires_grad(x)]
        self._changes_history = [_requires_grad(x) and not x.is_leaf for x in examples]
        self._grad_modes = [node.args[0] for node in nodes if sets_grad_mode(node)]
        self._device = _device([*examples, *results])
        on_gpu = {"target": "cuda", "device": str(self._device)}
        self._options: dict[str, Any] = (on_gpu if self._device.type == "cuda" else {}) | options
        self._frozen: dict[tuple[int, ...], _Frozen] = {}

    def __call__(self, *arguments: Any) -> list[Any]:
        arguments += self._attributes
        outputs, changed = self._run(arguments)
        results: list[Any] = [kind and _as_kind(next(outputs), kind) for kind in self._kinds]
        if changed:
            self._write_back(arguments, dict(zip(changed, outputs, strict=True)))
        self._layouts.apply(arguments, results)
        if needed := [i for i in self._with_history if not results[i].requires_grad]:
            for i, x in zip(
                needed, _with_history([results[i] for i in needed], arguments), strict=True
            ):
                results[i] = x
        if self._grad_modes:
            torch.set_grad_enabled(self._grad_modes[-1])
        return results

    def _current(self, arguments: Sequence[Any]) -> _Frozen:
        """What holds the weights as they are now."""
        signature = self._signature
        weights = [arguments[i] for i in signature.weights]
        settings = [arguments[i].item() for i in signature.settings]
        key = tuple(map(id, weights))
        old = self._frozen.get(key)
        changes = old.stamp.changes(weights) if old else []
        if old and old.settings == settings and not changes:
            return old
        short_lives = old.short_lives + 1 if old and old.calls == 1 else 0
        if old and short_lives == _MAX_SHORT_LIVES:
            self._thaw([signature.names[signature.weights[i]] for i in changes])
            self._frozen.pop(key, None)
            return self._current(arguments)
        stamp = Stamp(weights, bool(self._freeze), lambda: self._frozen.pop(key, None))
        self._frozen[key] = _Frozen(stamp, settings, short_lives)
        return self._frozen[key]

    def _thaw(self, names: Collection[str]) -> None:
        if self._signature.thaw(names):
            self._frozen.clear()

    def _run(self, arguments: Sequence[Any]) -> tuple[Iterator[Any], list[int]]:
        """The model's outputs, and the arguments that it changes."""
        frozen = self._current(arguments)
        frozen.calls += 1
        for model, changed in frozen.variants:
            # Export may have assumed more of the sizes than Dynamo guards.
            with suppress(InputError):
                return self._outputs(model, arguments), changed
        variant = self._compile(arguments)
        # An input that is wrong in itself, such as an index, raises its error here.
        outputs = self._outputs(variant.model, arguments)
        self._current(arguments).variants.append(variant)
        return outputs, variant.changed

    def _outputs(self, model: Model, arguments: Sequence[Any]) -> Iterator[Any]:
        return iter(model.run(self._signature.tensors(arguments, self._device)).values())

    def _compile(self, arguments: Sequence[Any]) -> _Variant:
        signature, replay = self._signature, Replay(self._module)
        settings = [arguments[i].item() for i in signature.settings]
        program = capture(
            lambda given: replay.run_on(signature.arguments(given, settings)),
            replay.scopes,
            _apart(signature.tensors(arguments, self._device) | signature.frozen(arguments)),
            signature.shapes,
        )
        program.exported, program.modules = decomposed(program.exported), replay.scopes.names
        self._thaw(changed_inputs(program))
        program.weights = signature.frozen(arguments)
        conversion = Conversion(program)
        for name, value in conversion.changed.items():
            conversion.graph.output(f"new {name}", value)
        positions = [signature.names.index(name) for name in conversion.changed]
        return _Variant(compile(conversion.graph, **self._options), positions)

    def _write_back(self, arguments: Sequence[Any], values: dict[int, Any]) -> None:
        """Carries out what the graph does in place."""
        for i in values:
            others = (x for j, x in enumerate(arguments) if j != i and isinstance(x, torch.Tensor))
            if any(_overlap(arguments[i], x) for x in others):
                raise ModelError(
                    f'the graph changes "{self._signature.names[i]}" in place, and another of its '
                    "inputs shares that memory: give it a clone"
                )
        for i, value in values.items():
            with torch.set_grad_enabled(self._changes_history[i]):
                tracked = (
                    _with_history([value], arguments)[0] if self._changes_history[i] else value
                )
                arguments[i].copy_(tracked)


def _requires_grad(x: Any) -> bool:
    return isinstance(x, torch.Tensor) and x.requires_grad


def _with_history(results: list[Any], arguments: Sequence[Any]) -> Any:
    with torch.enable_grad():
        return _NoGradient.apply(results, *filter(_requires_grad, arguments))


def _kind(example: Any) -> Any:
    """A tensor's device, or a number's type."""
    if isinstance(example, torch.Tensor):
        return example.device
    kinds = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
    return None if example is None else kinds.get(type(example), type(example))


def _as_kind(output: Any, kind: Any) -> Any:
    return kind(output) if isinstance(kind, type) else output.to(kind)


def _device(examples: Sequence[Any]) -> Any:
    """Tensors on the host may stand beside those on one GPU."""
    devices = {x.device for x in examples if isinstance(x, torch.Tensor) and not x.is_cpu}
    if len(devices) > 1 or any(device.type != "cuda" for device in devices):
        listed = ", ".join(sorted(map(str, devices)))
        raise ModelError(f"a graph runs on the CPU or on one CUDA GPU, but has tensors on {listed}")
    return devices.pop() if devices else torch.device("cpu")


def _apart(tensors: dict[str, Any]) -> dict[str, Any]:
    """Dynamo may call the graph again with tensors that share nothing."""
    last = {memory_of(x): name for name, x in tensors.items()}
    return {name: x if last[memory_of(x)] == name else x.clone() for name, x in tensors.items()}


def _overlap(a: Any, b: Any) -> bool:
    """Whether the stretches of memory that two tensors span do."""
    if memory_of(a) != memory_of(b) or not a.numel() or not b.numel():
        return False
    return bool(-span_of(a) < a.data_ptr() - b.data_ptr() < span_of(b))
