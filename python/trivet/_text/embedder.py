"""`trivet.Embedder`."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, Literal

import numpy as np

from trivet._errors import InputError
from trivet._model import Model
from trivet._options import StrPath
from trivet._text import similarity
from trivet._text.encoder import Encoder, Floats, as_list, checked_text, converted, positive
from trivet._text.tokens import Tokens


class Embedder(Encoder):
    """Turns texts into vectors, as `SentenceTransformer` does. Threads may use it at once.

    The source is a name on the Hugging Face hub, a checkpoint's folder, an artifact or a compiled
    model, and the keywords are those of `compile`. The checkpoint gives `prompts`,
    `default_prompt_name` and `max_seq_length`, and these may be changed.
    """

    def __init__(self, source: StrPath | Model, **options: Any) -> None:
        super().__init__(source, options, "sentence-embedding", "sentence_embedding")
        self.prompts = {"query": "", "document": ""} | self.prompts

    def encode(
        self,
        sentences: str | Iterable[str],
        prompt_name: str | None = None,
        prompt: str | None = None,
        batch_size: int | None = None,
        show_progress_bar: bool | None = None,
        *,
        precision: Literal["float32", "binary", "ubinary"] = "float32",
        convert_to_numpy: bool = True,
        convert_to_tensor: bool = False,
        normalize_embeddings: bool = False,
        truncate_dim: int | None = None,
        task: Literal["query", "document"] | None = None,
    ) -> Any:
        """A row of float32 for each text, in their order, or one vector for one string.

        `prompt` goes before each text, and `prompt_name` picks one of `prompts` for that.
        `truncate_dim` keeps so many elements of each vector, and `normalize_embeddings` then
        gives it a length of 1. A binary `precision` packs the signs, eight to a byte. `batch_size`
        matters only where the padding is computed, as on a GPU.
        """
        texts = _checked_texts([sentences] if isinstance(sentences, str) else sentences)
        if precision not in ("float32", "binary", "ubinary"):
            raise InputError(f'precision should be "float32", "binary" or "ubinary": {precision!r}')
        start = self._prompt(prompt_name, prompt)
        most = min(self._own.get(f"{task}_length") or self._most, self._context)
        width = self._width if truncate_dim is None else positive("truncate_dim", truncate_dim)

        def tokenize(part: Sequence[str]) -> list[Tokens]:
            return self._splitter.texts(part, start, most)

        def finished(rows: Floats) -> Any:
            rows = rows[:, :width]
            return _packed(similarity.unit(rows) if normalize_embeddings else rows, precision)

        none = finished(np.empty((0, self._width), np.float32))
        vectors = np.empty((len(texts), none.shape[1]), none.dtype)
        for part, rows in self._run_all(texts, tokenize, batch_size, show_progress_bar):
            vectors[part] = finished(rows)
        result = converted(vectors, convert_to_numpy, convert_to_tensor)
        return result[0] if isinstance(sentences, str) else result

    def encode_query(self, sentences: str | Iterable[str], **keywords: Any) -> Any:
        """`encode`, with the checkpoint's prompt for queries."""
        keywords["prompt_name"] = keywords.get("prompt_name") or "query"
        return self.encode(sentences, task="query", **keywords)

    def encode_document(self, sentences: str | Iterable[str], **keywords: Any) -> Any:
        """`encode`, with the checkpoint's prompt for documents."""
        keywords["prompt_name"] = keywords.get("prompt_name") or "document"
        return self.encode(sentences, task="document", **keywords)

    def similarity(self, a: Any, b: Any) -> Floats:
        """The checkpoint's measure, usually the cosine, for each vector of `a` with each of `b`."""
        return similarity.of_all(self._saved.get("similarity_fn_name") or "cosine", a, b)

    def similarity_pairwise(self, a: Any, b: Any) -> Floats:
        """The same, for each vector of `a` with the one at its place in `b`."""
        return similarity.of_pairs(self._saved.get("similarity_fn_name") or "cosine", a, b)

    def get_embedding_dimension(self) -> int:
        """How many elements a vector has."""
        return self._width

    get_sentence_embedding_dimension = get_embedding_dimension

    def tokenize(self, texts: Sequence[str]) -> list[Tokens]:
        """The first half of `encode` with its defaults. The `len` of each counts its tokens."""
        return self._splitter.texts(_checked_texts(texts), self._prompt(), self._most)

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
        return self._run(tokens)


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
