"""What `Embedder` and `Reranker` share: from any number of texts to a row of numbers for each."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from numbers import Integral
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from trivet import _core
from trivet._errors import InputError
from trivet._model import Model
from trivet._options import CompileOptions, StrPath, parse
from trivet._text.similarity import Floats
from trivet._text.sources import open_model
from trivet._text.tokenizer import Tokenizer, read_settings
from trivet._text.tokens import Splitter, Tokens

Item = TypeVar("Item", str, Sequence[str])

# A run ends with some threads idle, so it should be long. These bound its memory.
_CHARACTERS_PER_THREAD = 1 << 16
_TEXTS_PER_THREAD = 512
_GPU_BATCH = 32


class Encoder:
    """Threads may use one at once."""

    # The attributes that users may set, also as keywords.
    _SETTINGS: ClassVar[tuple[str, ...]] = ("max_seq_length", "prompts", "default_prompt_name")

    def __init__(
        self, source: StrPath | Model, options: Mapping[str, Any], head: str, output: str
    ) -> None:
        options = dict(options)
        own = {name: options.pop(name) for name in self._SETTINGS if name in options}
        model = open_model(source, parse(CompileOptions, options), {"head": head})
        _check_ports(model, head, output)
        files = model._metadata
        self._model = model
        self._inputs = {port.name for port in model.inputs}
        self._output = output
        self._width = next(int(x.shape[1]) for x in model.outputs if x.name == output)
        self._operators = set(model._operators())
        self._config = read_settings(files, "config.json")
        self._own = read_settings(files, "sentence_bert_config.json")
        self._saved = read_settings(files, "config_sentence_transformers.json")
        self._tokenizer = Tokenizer.for_sentences(files, self._own)
        if files("sentence_bert_config.json") is None:
            chats = self._tokenizer.chat_template is not None
        else:
            chats = "message" in self._own.get("modality_config", ())
        self._splitter = Splitter(self._tokenizer, chats)
        self._context = int(files("generation.context") or 0)
        usual = self._own.get("max_seq_length") or self._tokenizer.settings.get("model_max_length")
        self.max_seq_length = int(min(usual or self._context, self._context))
        self.prompts: dict[str, str] = {
            name: text or "" for name, text in (self._saved.get("prompts") or {}).items()
        }
        self.default_prompt_name: str | None = self._saved.get("default_prompt_name")
        self._read_settings()
        self._change({name: x for name, x in own.items() if x is not None})

    def _read_settings(self) -> None:
        """Those that only one class has."""

    @property
    def max_seq_length(self) -> int:
        """The most tokens that are kept, with the special ones. It may be set."""
        return self._most

    @max_seq_length.setter
    def max_seq_length(self, most: int) -> None:
        if positive("max_seq_length", most) > self._context:
            raise InputError(
                f"max_seq_length is {most}, and the model takes {self._context} at most"
            )
        self._most = int(most)

    def save(self, path: StrPath) -> None:
        """Writes an artifact, with the checkpoint's tokenizer and settings in it."""
        self._model.save(path)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._model,), self._changeable()

    def _changeable(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._SETTINGS}

    def _change(self, settings: Mapping[str, Any]) -> None:
        for name, value in settings.items():
            setattr(self, name, value)

    __setstate__ = _change

    def _check_device(self, device: str | None) -> None:
        if device is not None and not self._model.device.startswith(str(device)):
            own = self._model.device
            raise InputError(f"this model runs on {own}: give its class a target for {device}")

    def _prompt(self, name: str | None = None, prompt: str | None = None) -> str:
        if prompt is not None:
            return checked_text("prompt", prompt)
        name = self.default_prompt_name if name is None else name
        if name is not None and name not in self.prompts:
            raise InputError(f"there is no prompt {name!r}: the model has {sorted(self.prompts)}")
        return "" if name is None else self.prompts[name]

    def _run(self, tokens: Sequence[Tokens], batch_size: int | None = None) -> Floats:
        rows = np.empty((len(tokens), self._width), np.float32)
        order = sorted(range(len(tokens)), key=lambda i: len(tokens[i]))
        size = self._batch_size(len(tokens), batch_size)
        for first in range(0, len(tokens), size):
            batch = order[first : first + size]
            rows[batch] = self._model.run(self._feed([tokens[i] for i in batch]))[self._output]
        return rows

    def _batch_size(self, count: int, wanted: int | None) -> int:
        """A text runs alone where others would change its numbers, unless a GPU needs them."""
        if "Trigrams" in self._operators:  # A text's last token would see the padding after it.
            return 1
        if "PackTokens" in self._operators:
            return max(count, 1)
        return 1 if self._model.device == "cpu" else wanted or _GPU_BATCH

    def _feed(self, batch: Sequence[Tokens]) -> dict[str, NDArray[np.int64]]:
        lengths = np.array([len(x) for x in batch])
        kept = np.arange(max(lengths.max(), 1)) < lengths[:, None]
        ids = np.full(kept.shape, max(self._config.get("pad_token_id") or 0, 0), np.int64)
        types = np.zeros(kept.shape, np.int64)
        for row, x in enumerate(batch):
            ids[row, : len(x)] = x.ids
            if x.types:
                types[row, : len(x)] = x.types
        feed = {
            "input_ids": ids,
            "attention_mask": kept.astype(np.int64),
            "token_type_ids": types,
            "prompt_length": np.array([x.prompt_length for x in batch], np.int64),
        }
        return {name: x for name, x in feed.items() if name in self._inputs}

    def _run_all(
        self,
        items: Sequence[Item],
        tokenize: Callable[[Sequence[Item]], list[Tokens]],
        batch_size: int | None,
        show_progress_bar: bool | None,
    ) -> Iterator[tuple[slice, Floats]]:
        """The rows of one part of the items after another."""
        batch_size = None if batch_size is None else positive("batch_size", batch_size)
        parts = list(_parts(items, self._most))
        if len(parts) == 1 and not show_progress_bar:  # A query should not wait for a thread.
            yield parts[0], self._run(tokenize(items), batch_size)
            return
        with _progress_bar(len(items), show_progress_bar) as bar:
            for part, tokens in _one_ahead(lambda part: tokenize(items[part]), parts):
                yield part, self._run(tokens, batch_size)
                bar.update(len(tokens))


def positive(name: str, x: Any) -> int:
    if isinstance(x, bool) or not isinstance(x, Integral) or int(x) < 1:
        raise InputError(f"{name} should be a positive integer, not {x!r}")
    return operator.index(x)


def checked_text(name: str, x: Any) -> str:
    if not isinstance(x, str):
        raise InputError(f"{name} should be a string, not {type(x).__name__}")
    try:
        x.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"{name} is not valid Unicode: it has a lone surrogate") from error
    return x


def as_list(name: str, items: Any) -> list[Any]:
    is_listed = hasattr(items, "__iter__") or hasattr(items, "__getitem__")
    if not is_listed or isinstance(items, bytes | Mapping):
        raise InputError(f"{name} should be a list, not {type(items).__name__}")
    return list(items)


def converted(rows: NDArray[Any], to_numpy: bool, to_tensor: bool) -> Any:
    """As `sentence-transformers` gives its results."""
    if to_numpy and not to_tensor:
        return rows
    import torch

    return torch.from_numpy(rows) if to_tensor else list(torch.from_numpy(rows))


def _check_ports(model: Model, head: str, output: str) -> None:
    has_output = any(x.name == output and len(x.shape) == 2 for x in model.outputs)
    if not has_output or model._metadata("config.json") is None:
        raise InputError(f"this model was not compiled from a checkpoint with the head {head!r}")
    shapes = {port.name: port.shape for port in model.inputs}
    if shapes.get("attention_mask") != ("batch", "seq"):
        raise InputError('texts need a model whose "attention_mask" has the shape [batch,seq]')


def _parts(items: Sequence[Item], most: int) -> Iterator[slice]:
    threads = _core.get_num_threads()
    first = characters = 0
    for end, item in enumerate(items, 1):
        characters += min(len(item) if isinstance(item, str) else sum(map(len, item)), 4 * most)
        is_full = characters >= threads * _CHARACTERS_PER_THREAD
        if is_full or end - first == threads * _TEXTS_PER_THREAD or end == len(items):
            yield slice(first, end)
            first, characters = end, 0


def _one_ahead(
    tokenize: Callable[[slice], list[Tokens]], parts: Sequence[slice]
) -> Iterator[tuple[slice, list[Tokens]]]:
    """Tokenises the next part while the caller runs this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = [pool.submit(tokenize, part) for part in parts[:1]]
        for number, part in enumerate(parts, 1):
            coming += [pool.submit(tokenize, later) for later in parts[number : number + 1]]
            yield part, coming.pop(0).result()


def _progress_bar(total: int, shown: bool | None) -> Any:
    """Unless it is asked for, it shows only in a terminal, and after two seconds."""
    from tqdm import tqdm

    when: dict[str, Any] = (
        {"disable": None, "delay": 2} if shown is None else {"disable": not shown}
    )
    return tqdm(total=total, unit=" texts", **when)
