"""`trivet.Generator`."""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from trivet import _core
from trivet._errors import InputError
from trivet._model import Model, checked_seed
from trivet._options import CompileOptions, StrPath, parse
from trivet._text.pieces import Stops, decode_pieces
from trivet._text.sources import open_model
from trivet._text.tokenizer import Tokenizer, read_settings

Ids = Sequence[int] | NDArray[np.integer[Any]]
Prompt = str | Sequence[Mapping[str, Any]] | Ids

_KINDS: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(("max_new_tokens", "top_k"), (Integral, "an integer")),
    **dict.fromkeys(("temperature", "top_p", "min_p", "repetition_penalty"), (Real, "a number")),
    "ignore_eos": (bool | np.bool_, "True or False"),
}
_LARGEST = 2**63 - 1


@dataclass(frozen=True)
class Generation:
    """What followed a prompt.

    `ids` has the new tokens, with the one that ended the text, if one did. `finish_reason` is
    "stop" after such a token or a stop string, and "length" at `max_new_tokens` or the end of the
    context. `text` is empty for a checkpoint without a tokenizer.
    """

    text: str
    ids: list[int]
    finish_reason: Literal["stop", "length"]


class Generator:
    """Generates text with a decoder. Threads may use it at once.

    The source is a name on the Hugging Face hub, a checkpoint's folder, an artifact or a compiled
    model, and the keywords are those of `compile`. A `seed` among them is the default of each text.

    A prompt is a string, a list of chat messages or a list of token ids. Whatever it shares with
    the start of the last text is not computed again. The keywords for generating are
    `max_new_tokens`, `temperature` (0 is greedy), `top_k`, `top_p`, `min_p`, `repetition_penalty`,
    `seed`, `stop` and `ignore_eos`. Their defaults are the checkpoint's.
    """

    def __init__(self, source: StrPath | Model, **options: Any) -> None:
        parsed = parse(CompileOptions, options)
        self._seed = None if parsed.seed is None else checked_seed(parsed.seed)
        self._model = open_model(source, parsed, {"entry": "generate"})
        self._core = _core.Generator(self._model)

    @property
    def context_length(self) -> int:
        """The most tokens that a text can have, with its prompt."""
        return self._core.context()

    @property
    def has_chat_template(self) -> bool:
        """Whether a prompt may be a list of messages."""
        return self._has_tokenizer and self._tokenizer.chat_template is not None

    def generate(self, prompt: Prompt, **keywords: Any) -> Generation:
        """Continues the prompt until its text ends."""
        return self._finish(*self._start(prompt, keywords))

    def generate_batch(self, prompts: Iterable[Prompt], **keywords: Any) -> list[Generation]:
        """What `generate` gives for each prompt, in their order."""
        if isinstance(prompts, str):
            raise InputError("prompts should be a list of prompts, not one string")
        prompts = list(map(self.encode, prompts))
        for ids in prompts:  # So that a bad one fails before any work is done.
            self._start(ids, keywords)
        return [self.generate(ids, **keywords) for ids in prompts]

    def stream(self, prompt: Prompt, **keywords: Any) -> Iterator[str]:
        """The text of `generate`, as it comes. No piece ends within a character."""
        ids, text, stops = self._start(prompt, keywords)
        return self._pieces(ids, iter(text.next, None), stops)

    def logits(self, ids: Prompt) -> NDArray[np.float32]:
        """The scores of the token after each of `ids`, as `float32[len(ids), vocabulary]`."""
        scores: Any = self._core.logits(self.encode(ids))
        return scores  # type: ignore[no-any-return]

    def encode(self, prompt: Prompt) -> list[int]:
        """The token ids that a prompt stands for."""
        if isinstance(prompt, str):
            return self._tokenizer.encode(prompt) if prompt else []
        items: Any = prompt.tolist() if hasattr(prompt, "tolist") else prompt
        if isinstance(items, bytes | bytearray) or not isinstance(items, Sequence):
            kind = type(prompt).__name__
            raise InputError(f"a prompt should be a string, messages or token ids, not {kind}")
        if items and isinstance(items[0], Mapping):
            return self._tokenizer.encode_chat([_checked_message(x) for x in items])
        if all(type(x) is int for x in items) and max(map(abs, items), default=0) <= _LARGEST:
            return list(items)  # Checking each by itself would take as long as a step.
        return [_checked_id(position, x) for position, x in enumerate(items)]

    def save(self, path: StrPath) -> None:
        """Writes an artifact, with the tokenizer in it."""
        self._model.save(path)

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (self._model,), {"_seed": self._seed}

    @cached_property
    def _has_tokenizer(self) -> bool:
        return self._model._metadata("tokenizer.json") is not None

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return Tokenizer(self._model._metadata)

    @cached_property
    def _usual_stops(self) -> Any:
        return read_settings(self._model._metadata, "generation_config.json").get("stop_strings")

    def _start(
        self, prompt: Prompt, keywords: Mapping[str, Any]
    ) -> tuple[list[int], _core.Generation, Stops]:
        given = {name: x for name, x in keywords.items() if x is not None}
        if unknown := sorted(keywords.keys() - {*_KINDS, "seed", "stop"}):
            raise TypeError(f"got an unexpected keyword argument {unknown[0]!r}")
        stops = _checked_stops(given.pop("stop", self._usual_stops))
        sampling = self._core.defaults()
        if (seed := given.pop("seed", self._seed)) is not None:
            sampling.seed = checked_seed(seed)
        for name, x in given.items():
            setattr(sampling, name, _checked_setting(name, x))
        ids = self.encode(prompt)
        return ids, self._core.start(ids, sampling), Stops(stops)

    def _pieces(self, prompt: list[int], ids: Iterable[int], stops: Stops) -> Iterator[str]:
        return stops.cut(decode_pieces(self._tokenizer.decode, prompt, ids))

    def _finish(self, prompt: list[int], text: _core.Generation, stops: Stops) -> Generation:
        if stops.strings:
            whole = "".join(self._pieces(prompt, iter(text.next, None), stops))
        else:
            text.run_to_end()
            pieces = self._pieces(prompt, text.ids(), stops) if self._has_tokenizer else ()
            whole = "".join(pieces)
        has_stopped = text.has_stopped() or stops.was_met
        return Generation(whole, text.ids(), "stop" if has_stopped else "length")


def _checked_id(position: int, x: Any) -> int:
    if isinstance(x, bool) or not isinstance(x, Integral) or abs(int(x)) > _LARGEST:
        raise InputError(f"token {position} of the prompt should be an id, not {x!r}")
    return operator.index(x)


def _checked_message(message: Any) -> Mapping[str, Any]:
    has_role = isinstance(message, Mapping) and isinstance(message.get("role"), str)
    if not has_role or (message.get("content") is None and not message.get("tool_calls")):
        raise InputError('each message should be a dict with a "role" and its "content"')
    return dict(message)


def _checked_setting(name: str, x: Any) -> Any:
    kind, description = _KINDS[name]
    if not isinstance(x, kind) or (kind in (Integral, Real) and isinstance(x, bool)):
        raise InputError(f"{name} should be {description}, not {x!r}")
    if isinstance(x, bool | np.bool_):
        return bool(x)
    bounded = max(-_LARGEST, min(int(x), _LARGEST)) if isinstance(x, Integral) else x
    return bounded if kind is Integral else float(bounded)


def _checked_stops(stop: Any) -> list[str]:
    strings = [stop] if isinstance(stop, str) else stop or []
    if not isinstance(strings, list | tuple) or not all(isinstance(x, str) and x for x in strings):
        raise InputError(f"stop should be a string or a list of strings, none empty, not {stop!r}")
    return list(strings)
