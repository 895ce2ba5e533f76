"""`trivet.Embedder`."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, Literal

import numpy as np

from trivet._errors import InputError
from trivet._model import Model
from trivet._options import StrPath
from trivet._text import similarity
from trivet._text.encoder import Encoder, as_list, checked_text, converted, positive
from trivet._text.similarity import Floats
from trivet._text.tokens import Tokens


class Embedder(Encoder):
    """Turns texts into vectors, as `SentenceTransformer` does. Threads may use it at once.

    The source is a name on the Hugging Face hub, a checkpoint's folder, an artifact or a compiled
    model, and the keywords are those of `compile`. The checkpoint gives `max_seq_length`,
    `prompts`, `default_prompt_name` and `similarity_fn_name`. These and `truncate_dim` may be set
    as attributes, or as keywords.
    """

    _SETTINGS = (*Encoder._SETTINGS, "similarity_fn_name", "truncate_dim")

    def __init__(self, source: StrPath | Model, **options: Any) -> None:
        super().__init__(source, options, "sentence-embedding", "sentence_embedding")

    def _read_settings(self) -> None:
        self.prompts = {"query": "", "document": ""} | self.prompts
        self.similarity_fn_name: str = self._saved.get("similarity_fn_name") or "cosine"
        self.truncate_dim: int | None = None

    def encode(
        self,
        sentences: str | Iterable[str] | None = None,
        prompt_name: str | None = None,
        prompt: str | None = None,
        batch_size: int | None = None,
        show_progress_bar: bool | None = None,
        *,
        inputs: str | Iterable[str] | None = None,
        output_value: Literal["sentence_embedding"] = "sentence_embedding",
        precision: Literal["float32", "binary", "ubinary"] = "float32",
        convert_to_numpy: bool = True,
        convert_to_tensor: bool = False,
        device: str | None = None,
        normalize_embeddings: bool = False,
        truncate_dim: int | None = None,
        task: Literal["query", "document"] | None = None,
    ) -> Any:
        """A row of float32 for each text, in their order, or one vector for one string.

        `prompt` goes before each text, and `prompt_name` picks one of `prompts` for that.
        `truncate_dim` keeps so many elements of each vector, and `normalize_embeddings` then
        gives it a length of 1. A binary `precision` packs the signs, eight to a byte. `batch_size`
        matters only on a GPU. `inputs` is another name for
        `sentences`.
        """
        sentences = inputs if sentences is None else sentences
        texts = _checked_texts([sentences] if isinstance(sentences, str) else sentences)
        _check_choice("output_value", output_value, "sentence_embedding")
        _check_choice("precision", precision, "float32", "binary", "ubinary")
        _check_choice("task", task, None, "query", "document")
        self._check_device(device)
        start = self._prompt(prompt_name, prompt)
        most = min(self._own.get(f"{task}_length") or self._most, self._context)
        width = self._cut_width(self.truncate_dim if truncate_dim is None else truncate_dim)

        def tokenize(part: Sequence[str]) -> list[Tokens]:
            return self._splitter.texts(part, start, most)

        def finished(rows: Floats) -> Any:
            rows = rows[:, :width]
            return _packed(similarity.unit(rows) if normalize_embeddings else rows, precision)

        empty = finished(np.empty((0, self._width), np.float32))
        vectors = np.empty((len(texts), empty.shape[1]), empty.dtype)
        for part, rows in self._run_all(texts, tokenize, batch_size, show_progress_bar):
            vectors[part] = finished(rows)
        result = converted(vectors, convert_to_numpy, convert_to_tensor)
        return result[0] if isinstance(sentences, str) else result

    def encode_query(
        self, sentences: Any = None, prompt_name: str | None = None, *rest: Any, **keywords: Any
    ) -> Any:
        """`encode`, with the checkpoint's prompt for queries."""
        name = prompt_name or self._first_prompt("query")
        return self.encode(sentences, name, *rest, task="query", **keywords)

    def encode_document(
        self, sentences: Any = None, prompt_name: str | None = None, *rest: Any, **keywords: Any
    ) -> Any:
        """`encode`, with the checkpoint's prompt for documents."""
        name = prompt_name or self._first_prompt("document", "passage", "corpus")
        return self.encode(sentences, name, *rest, task="document", **keywords)

    def similarity(self, a: Any, b: Any) -> Floats:
        """The checkpoint's measure, usually the cosine, for each vector of `a` with each of `b`."""
        return similarity.of_all(self.similarity_fn_name, a, b)

    def similarity_pairwise(self, a: Any, b: Any) -> Floats:
        """The same, for each vector of `a` with the one at its place in `b`."""
        return similarity.of_pairs(self.similarity_fn_name, a, b)

    def get_embedding_dimension(self) -> int:
        """How many elements a vector has."""
        return self._cut_width(self.truncate_dim)

    get_sentence_embedding_dimension = get_embedding_dimension

    def tokenize(self, texts: Sequence[str], prompt_name: str | None = None) -> list[Tokens]:
        """The first half of `encode`. The `len` of each counts its tokens."""
        return self._splitter.texts(_checked_texts(texts), self._prompt(prompt_name), self._most)

    def from_ids(self, ids: Sequence[int]) -> Tokens:
        """A text that is tokenised already, with its special tokens."""
        words = self._config.get("vocab_size") or self._tokenizer.size
        if not 0 < len(ids) <= self._most:
            raise InputError(f"a text should have from 1 to {self._most} ids, not {len(ids)}")
        for position, x in enumerate(ids):
            if isinstance(x, bool) or not isinstance(x, Integral) or not 0 <= int(x) < words:
                raise InputError(f"token {position} should be an id from 0 to {words - 1}")
        return Tokens(list(ids))

    def run(self, tokens: Sequence[Tokens]) -> Floats:
        """The second half of `encode`."""
        return self._run(tokens)[:, : self.get_embedding_dimension()]

    def _cut_width(self, most: int | None) -> int:
        return self._width if most is None else min(positive("truncate_dim", most), self._width)

    def _first_prompt(self, *names: str) -> str | None:
        return next((name for name in names if name in self.prompts), None)


def _check_choice(name: str, value: object, *choices: object) -> None:
    if value not in choices:
        raise InputError(f"{name} should be {' or '.join(map(repr, choices))}, not {value!r}")


def _checked_texts(texts: Any) -> list[str]:
    listed = as_list("the texts", texts)
    for number, text in enumerate(listed):
        checked_text(f"text {number}", text)
    return listed


def _packed(rows: Floats, precision: str) -> Any:
    if precision == "float32":
        return rows
    bits = np.packbits(rows > 0, axis=1)
    return bits if precision == "ubinary" else (bits ^ 128).view(np.int8)
