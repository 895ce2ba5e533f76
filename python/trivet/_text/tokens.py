"""From texts and pairs of texts to the tokens that an encoder takes, cut to its length."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from trivet._errors import InputError, ModelError
from trivet._text.tokenizer import Tokenizer

# Of `transformers`. Only these give a pair's second text a type of its own, unless told to.
_TYPED_TOKENIZERS = "Bert", "Electra", "MobileBert"


@dataclass(frozen=True, slots=True)
class Tokens:
    """One text, or one pair. Its `len` is the number of its tokens."""

    ids: Sequence[int]
    types: Sequence[int] = ()
    prompt_length: int = 0

    def __len__(self) -> int:
        return len(self.ids)


class Splitter:
    """Gives the tokens that `sentence-transformers` does, for texts of at most `most` tokens.

    It cuts them itself, since `tokenizers` would keep all that it cuts off, and for a pair every
    combination of those pieces.
    """

    def __init__(self, tokenizer: Tokenizer, chats: bool) -> None:
        self._tokenizer = tokenizer
        self._chats = chats
        settings = tokenizer.settings
        self._cuts_start = settings.get("truncation_side") == "left"
        kind = str(settings.get("tokenizer_class", "Bert")).partition("Tokenizer")[0]
        usual = ["token_type_ids"] if kind in _TYPED_TOKENIZERS else []
        self._gives_types = "token_type_ids" in settings.get("model_input_names", usual)

    def texts(self, texts: Sequence[str], prompt: str, most: int) -> list[Tokens]:
        if self._chats:
            return [self._chat(self._start_of(text, most), prompt, most) for text in texts]
        length = self._prompt_length(prompt, most)
        found = self._tokenizer.encode_all([self._start_of(prompt + x, most) for x in texts])
        return [Tokens(self._cut(x, x.ids, most), prompt_length=length) for x in found]

    def pairs(self, pairs: Sequence[Sequence[str]], prompt: str, most: int) -> list[Tokens]:
        if self._chats:
            raise ModelError("this reranker gives its pairs to a chat template: use PyTorch for it")
        found = self._tokenizer.encode_all([self._pair(prompt + a, b, most) for a, b in pairs])
        return [
            Tokens(
                self._cut(x, x.ids, most),
                self._cut(x, x.type_ids, most) if self._gives_types else (),
            )
            for x in found
        ]

    def _pair(self, first: str, second: str, most: int) -> tuple[str, str]:
        """The longer text is shortened, but stays the longer, since that one is cut first."""
        shorter, longer = sorted((first, second), key=len)
        if len(longer) <= 32 * most:
            return first, second
        start = self._start_of(longer, max(most, len(self._tokenizer.encode(shorter))))
        return (shorter, start) if len(first) <= len(second) else (start, shorter)

    def _start_of(self, text: str, most: int) -> str:
        """Spares the tokenizer the rest of a book. It ends at a space, far past `most` tokens."""
        size = 32 * most
        while size < len(text) and not self._cuts_start:
            start = text[:size].rpartition(" ")[0]
            if len(self._tokenizer.encode(start)) > 2 * most:
                return start
            size *= 4
        return text

    def _cut(self, encoding: Any, values: list[int], most: int) -> list[int]:
        """Special tokens stay. Of a pair, the longer text is cut first."""
        if len(values) <= most:
            return values
        owners = encoding.sequence_ids
        room = most - owners.count(None)
        if room < 0:
            raise InputError(f"max_seq_length is {most}, and leaves no room for the special tokens")
        lengths = owners.count(0), owners.count(1)
        shorter = int(lengths[1] < lengths[0])
        kept = min(lengths[shorter], room // 2)
        values = values.copy()
        for text in (1, 0):
            if surplus := lengths[text] - (kept if text == shorter else room - kept):
                start = owners.index(text) + (0 if self._cuts_start else lengths[text] - surplus)
                del values[start : start + surplus]
        return values

    def _prompt_length(self, prompt: str, most: int) -> int:
        """With the special tokens before it."""
        if not prompt:
            return 0
        [found] = self._tokenizer.encode_all([prompt])
        return min(len(found), most) - sum(found.special_tokens_mask[-1:])

    def _chat(self, text: str, prompt: str, most: int) -> Tokens:
        """A text that is cut keeps the template's end, which is where a decoder is pooled."""

        def ids_of(content: str) -> list[int]:
            system = [{"role": "system", "content": prompt}] if prompt else []
            messages = [*system, {"role": "user", "content": content}]
            return self._tokenizer.encode_chat(messages, opens_turn=False)

        ids = ids_of(text)
        if len(ids) <= most or self._cuts_start:
            return Tokens(ids[-most:])
        ends = zip(ids_of("0")[::-1], ids_of("1 2 3 4")[::-1], strict=False)
        shared = min(next((i for i, (a, b) in enumerate(ends) if a != b), 0), most)
        return Tokens(ids[: most - shared] + ids[len(ids) - shared :])
