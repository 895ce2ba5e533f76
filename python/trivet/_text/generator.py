"""`trivet.Generator`."""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from trivet import _core
from trivet._errors import InputError
from trivet._model import Model, checked_seed
from trivet._options import CompileOptions, StrPath, parse
from trivet._text.pieces import Characters, Stops
from trivet._text.sources import open_model
from trivet._text.tokenizer import Tokenizer, read_settings

Ids = Sequence[int] | NDArray[np.integer[Any]]
Prompt = str | Sequence[Mapping[str, Any]] | Ids

_INTEGER = Integral, "an integer"
_KINDS: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(("max_new_tokens", "top_k"), _INTEGER),
    **dict.fromkeys(("temperature", "top_p", "min_p", "repetition_penalty"), (Real, "a number")),
    **dict.fromkeys(("ignore_eos", "speculate"), (bool | np.bool_, "True or False")),
}
_LARGEST = 2**63 - 1


@dataclass(frozen=True)
class Generation:
    """What followed a prompt.

    `ids` has the new tokens, with the one that ended the text, if one did. `finish_reason` is
    "stop" after such a token or a stop string, and "length" at `max_new_tokens` or where the
    context or `cache_bytes` ends. `text` is empty for a checkpoint without a tokenizer.
    """

    text: str
    ids: list[int]
    finish_reason: Literal["stop", "length"]


@dataclass(frozen=True)
class GeneratorTotals:
    """What a generator has done since it was made.

    The model has had so many `runs`, which took so many `tokens`, of prompts and drafts too. Of
    those, `drafted` were guesses, and `accepted` of the guesses came true. `cache_bytes` is the
    most that keys and values have taken at one time.
    """

    runs: int
    tokens: int
    drafted: int
    accepted: int
    cache_bytes: int


class Text:
    """Decodes the tokens of one text as they come, and ends it at a stop string."""

    def __init__(self, core: _core.Generation, characters: Characters, stops: Stops) -> None:
        self.core = core
        self.has_ended = core.has_ended()
        self.needs_watching = bool(stops.strings)  # Otherwise no step waits for Python.
        self._characters = characters
        self._stops = stops
        self._ids: list[int] = []
        self._pieces: list[str] = []
        self._has_stopped = False

    @property
    def tokens(self) -> int:
        """How many it has taken."""
        return len(self._ids)

    def take(self, ids: Iterable[int]) -> str:
        """Gives what those add to the text."""
        piece, stops = "", self._stops
        for token in ids:
            self._ids.append(token)
            piece += stops.add(self._characters.add(token))
            if stops.was_met:
                break
        if not stops.was_met and self.core.has_ended():
            piece += stops.add(self._characters.rest()) + stops.rest()
        if stops.was_met or self.core.has_ended():
            self.has_ended, self._has_stopped = True, stops.was_met or self.core.has_stopped()
            del self.core  # That frees its cache for other texts.
        self._pieces.append(piece)
        return piece

    def pieces(self) -> Iterator[str]:
        while not self.has_ended and (token := self.core.next()) is not None:
            if piece := self.take([token]):
                yield piece

    def run_to_end(self) -> Generation:
        if not self.needs_watching:
            self.core.run_to_end()
            self.take(self.core.ids())
        for _ in self.pieces():
            pass
        return self.result()

    def result(self) -> Generation:
        return Generation(
            "".join(self._pieces), self._ids, "stop" if self._has_stopped else "length"
        )


class Generator:
    """Generates text with a decoder. Threads may use it at once, and then share each run of it.

    The source is a name on the Hugging Face hub, a checkpoint's folder, an artifact or a compiled
    model, and the keywords are those of `compile`. A `seed` among them is the default of each text.
    `cache_bytes` bounds the keys and values of all texts together. By default that is 4 GiB, or
    what one whole context needs if that is more.

    A prompt is a string, a list of chat messages or a list of token ids. Whatever it shares with
    the start of the last text is not computed again. The keywords for generating are
    `max_new_tokens`, `temperature` (0 is greedy), `top_k`, `top_p`, `min_p`, `repetition_penalty`,
    `seed`, `stop` and `ignore_eos`. Their defaults are the checkpoint's. `speculate=False` turns
    prompt lookup off, which changes only the speed.
    """

    def __init__(
        self, source: StrPath | Model, *, cache_bytes: int | None = None, **options: Any
    ) -> None:
        parsed = parse(CompileOptions, options)
        self._cache_bytes = (
            None if cache_bytes is None else _checked("cache_bytes", cache_bytes, *_INTEGER)
        )
        self._seed = None if parsed.seed is None else checked_seed(parsed.seed)
        self._model = open_model(source, parsed, {"entry": "generate"})
        self._core = _core.Generator(self._model, self._cache_bytes)

    @property
    def context_length(self) -> int:
        """The most tokens that a text can have, with its prompt."""
        return self._core.context()

    @property
    def has_chat_template(self) -> bool:
        """Whether a prompt may be a list of messages."""
        return self._has_tokenizer and self._tokenizer.chat_template is not None

    @property
    def totals(self) -> GeneratorTotals:
        """Counts of the work so far."""
        return GeneratorTotals(*self._core.totals())

    def generate(self, prompt: Prompt, **keywords: Any) -> Generation:
        """Continues the prompt until its text ends."""
        return self._start(prompt, keywords).run_to_end()

    def generate_batch(self, prompts: Iterable[Prompt], **keywords: Any) -> list[Generation]:
        """What `generate` gives for each prompt, in their order. They are computed together."""
        if isinstance(prompts, str):
            raise InputError("prompts should be a list of prompts, not one string")
        texts = [self._start(prompt, keywords) for prompt in prompts]
        while going := [text for text in texts if not text.has_ended]:
            self._advance(going, to_the_end=not going[0].needs_watching)
        return [text.result() for text in texts]

    def stream(self, prompt: Prompt, **keywords: Any) -> Iterator[str]:
        """The text of `generate`, as it comes. No piece ends within a character."""
        return self._start(prompt, keywords, streams=True).pieces()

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
        reopen = partial(Generator, cache_bytes=self._cache_bytes)
        return reopen, (self._model,), {"_seed": self._seed}

    @cached_property
    def _has_tokenizer(self) -> bool:
        return self._model._metadata("tokenizer.json") is not None

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return Tokenizer(self._model._metadata)

    @cached_property
    def _usual_stops(self) -> Any:
        return read_settings(self._model._metadata, "generation_config.json").get("stop_strings")

    def _start(self, prompt: Prompt, keywords: Mapping[str, Any], streams: bool = False) -> Text:
        given = {name: x for name, x in keywords.items() if x is not None}
        if unknown := sorted(keywords.keys() - {*_KINDS, "seed", "stop"}):
            raise TypeError(f"got an unexpected keyword argument {unknown[0]!r}")
        stops = _checked_stops(given.pop("stop", self._usual_stops))
        sampling = self._core.defaults()
        if (seed := given.pop("seed", self._seed)) is not None:
            sampling.seed = checked_seed(seed)
        for name, x in given.items():
            setattr(sampling, name, _checked(name, x, *_KINDS[name]))
        ids = self.encode(prompt)
        core = self._core.start(ids, sampling)
        decodes = streams or stops or self._has_tokenizer
        decode = self._tokenizer.decode if decodes else lambda _: ""
        return Text(core, Characters(decode, ids), Stops(stops))

    def _advance(self, texts: Sequence[Text], to_the_end: bool = False) -> dict[int, str]:
        """Makes one run, or all. Gives the pieces of the texts with new tokens, by their places."""
        news = self._core.advance([text.core for text in texts], to_the_end)
        return {place: texts[place].take(ids) for place, ids in news.items()}


def _checked_id(position: int, x: Any) -> int:
    if isinstance(x, bool) or not isinstance(x, Integral) or abs(int(x)) > _LARGEST:
        raise InputError(f"token {position} of the prompt should be an id, not {x!r}")
    return operator.index(x)


def _checked_message(message: Any) -> Mapping[str, Any]:
    has_role = isinstance(message, Mapping) and isinstance(message.get("role"), str)
    if not has_role or (message.get("content") is None and not message.get("tool_calls")):
        raise InputError('each message should be a dict with a "role" and its "content"')
    return dict(message)


def _checked(name: str, x: Any, kind: Any, description: str) -> Any:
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
