"""A checkpoint's tokenizer, from the files that its artifact keeps."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from trivet._errors import InputError, ModelError
from trivet._extras import text_library

Files = Callable[[str], bytes | None]


def read_text(files: Files, name: str) -> str | None:
    try:
        return None if (content := files(name)) is None else content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ModelError(f"{name} is not UTF-8: {error}") from error


def read_settings(files: Files, name: str) -> dict[str, Any]:
    """An object in a JSON file that may be missing."""
    try:
        settings = json.loads(read_text(files, name) or "{}")
    except ValueError as error:
        raise ModelError(f"{name} is not valid JSON: {error}") from error
    if not isinstance(settings, dict):
        raise ModelError(f"{name} should hold an object")
    return settings


def _with_word_pieces(files: Files, words: str) -> Files:
    """Older checkpoints of BERT have only a list of words."""
    listed = words.replace("\r\n", "\n").removesuffix("\n").split("\n")
    numbers = {word: number for number, word in enumerate(listed)}
    if not {"[CLS]", "[SEP]", "[UNK]"} <= numbers.keys() or "<s>" in numbers:
        return files
    made: bytes = text_library("tokenizers").BertWordPieceTokenizer(numbers).to_str().encode()
    return lambda name: made if name == "tokenizer.json" else files(name)


class Tokenizer:
    def __init__(self, files: Files) -> None:
        description = read_text(files, "tokenizer.json")
        if description is None:
            why = read_text(files, "tokenizer.refusal") or "the checkpoint has no tokenizer.json"
            raise InputError(f"{why}, so the model takes and gives only token ids")
        library = text_library("tokenizers")
        try:
            self._library = library.Tokenizer.from_str(description)
        except Exception as error:  # The library has no class of its own.
            raise ModelError(f"tokenizer.json cannot be read: {error}") from error
        self._library.no_truncation()
        self._library.no_padding()
        self._files = files
        self._add_tokens(library.AddedToken)

    @classmethod
    def for_sentences(cls, files: Files, own: Mapping[str, Any]) -> "Tokenizer":
        """As `sentence-transformers` loads it, with the Transformer module's `own` settings."""
        changes = own.get("processor_kwargs") or own.get("tokenizer_args") or {}
        others = [key for key in ("processing_kwargs", "query_expansion") if own.get(key)]
        if refused := [*others, *changes.keys() - {"model_max_length", "padding_side"}]:
            raise ModelError(f"the checkpoint sets {refused[0]}, which needs sentence-transformers")
        if files("tokenizer.json") is None and (words := read_text(files, "vocab.txt")):
            files = _with_word_pieces(files, words)
        if files("tokenizer.json") is None:
            raise ModelError("the checkpoint has no tokenizer.json: save its tokenizer beside it")
        tokenizer = cls(files)
        tokenizer.settings.update(changes)
        tokenizer._normalise(lowers=bool(own.get("do_lower_case")))
        return tokenizer

    def _normalise(self, lowers: bool) -> None:
        """`transformers` builds BERT's normaliser from the settings, whatever the file says."""
        kinds, own = text_library("tokenizers").normalizers, self._library.normalizer
        if isinstance(own, kinds.BertNormalizer) and "do_lower_case" in self.settings:
            own.lowercase = bool(self.settings["do_lower_case"])
            own.strip_accents = self.settings.get("strip_accents")
            own.handle_chinese_chars = bool(self.settings.get("tokenize_chinese_chars", True))
        self._library.encode_special_tokens = bool(self.settings.get("split_special_tokens"))
        if lowers:
            steps = [kinds.Lowercase()] if own is None else [kinds.Lowercase(), own]
            self._library.normalizer = kinds.Sequence(steps)

    @property
    def size(self) -> int:
        return int(self._library.get_vocab_size())

    def _add_tokens(self, make_token: Any) -> None:
        """Those that only the settings have, as `transformers` adds them."""
        known = self._library.get_added_tokens_decoder()
        try:
            listed = {int(i): x for i, x in self.settings.get("added_tokens_decoder", {}).items()}
            new = {i: make_token(**x) for i, x in sorted(listed.items()) if i not in known}
        except (AttributeError, TypeError, ValueError) as error:
            raise ModelError(f"added_tokens_decoder cannot be read: {error}") from error
        self._library.add_tokens(list(new.values()))
        for number, token in new.items():
            if self._library.token_to_id(token.content) != number:
                raise ModelError(f"tokenizer.json leaves no room for {token.content!r} as {number}")

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise InputError(f"the prompt is not valid Unicode: {error}") from error
        # Unlike the call for one text, this lets other threads run.
        [found] = self._library.encode_batch_fast([text], add_special_tokens=add_special_tokens)
        return list(found.ids)

    def encode_all(self, inputs: Sequence[str | tuple[str, str]]) -> list[Any]:
        """The library's own results for valid texts or pairs. Other threads may run meanwhile."""
        return list(self._library.encode_batch_fast(inputs))

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._library.decode(ids, skip_special_tokens=True))

    def encode_chat(
        self, messages: Sequence[Mapping[str, Any]], opens_turn: bool = True
    ) -> list[int]:
        from trivet._text.chat import render  # Jinja takes a while to import.

        if self.chat_template is None:
            raise InputError("the checkpoint has no chat template: give the prompt as a string")
        text = render(self.chat_template, messages, self._special_tokens(), opens_turn)
        return self.encode(text, add_special_tokens=False)

    @cached_property
    def chat_template(self) -> str | None:
        if template := read_text(self._files, "chat_template.jinja"):
            return template.replace("\r\n", "\n")
        template = self.settings.get("chat_template")
        if isinstance(template, list):
            named = (x for x in template if isinstance(x, dict) and x.get("name") == "default")
            template = next(named, {}).get("template")
        return template if isinstance(template, str) else None

    @cached_property
    def settings(self) -> dict[str, Any]:
        special = read_settings(self._files, "special_tokens_map.json")
        return special | read_settings(self._files, "tokenizer_config.json")

    def _special_tokens(self) -> dict[str, str]:
        tokens = {name: x for name, x in self.settings.items() if name.endswith("_token")}
        texts = {name: x.get("content") if isinstance(x, dict) else x for name, x in tokens.items()}
        return {name: text for name, text in texts.items() if isinstance(text, str)}
