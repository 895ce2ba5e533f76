"""`trivet.Reranker`."""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from trivet._errors import InputError, ModelError
from trivet._model import Model
from trivet._options import StrPath
from trivet._text.encoder import Encoder, as_list, checked_text, converted, positive
from trivet._text.similarity import Floats
from trivet._text.tokens import Tokens

Pair = Sequence[str]
Activation = Callable[[Any], Any]


def _sigmoid(x: Floats) -> Any:
    return np.exp(-np.logaddexp(0, -x.astype(np.float64)))


def _relu(x: Floats) -> Any:
    return np.maximum(x, 0)


def _softmax(x: Floats) -> Any:
    weights = np.exp(x - x.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


# By the names of PyTorch's modules.
_ACTIVATIONS: dict[str, Activation] = {
    "Identity": np.positive,
    "ReLU": _relu,
    "Sigmoid": _sigmoid,
    "Softmax": _softmax,
    "Tanh": np.tanh,
}


class Reranker(Encoder):
    """Scores pairs of texts, as `CrossEncoder` does. Threads may use it at once.

    It takes the sources of an `Embedder`, and the keywords of `compile`. `max_seq_length`, which
    is also called `max_length`, `prompts`, `default_prompt_name` and `activation_fn` may be set as
    attributes, or as keywords.
    """

    _SETTINGS = (*Encoder._SETTINGS, "max_length", "activation_fn")
    max_length = Encoder.max_seq_length

    def __init__(self, source: StrPath | Model, **options: Any) -> None:
        super().__init__(source, options, "sequence-classification", "logits")

    def _read_settings(self) -> None:
        self.activation_fn = self._saved_activation()

    @property
    def num_labels(self) -> int:
        """How many scores a pair gets."""
        return self._width

    def predict(
        self,
        sentences: Pair | Iterable[Pair] | None = None,
        prompt_name: str | None = None,
        prompt: str | None = None,
        batch_size: int | None = None,
        show_progress_bar: bool | None = None,
        activation_fn: Activation | None = None,
        apply_softmax: bool = False,
        convert_to_numpy: bool = True,
        convert_to_tensor: bool = False,
        *,
        inputs: Pair | Iterable[Pair] | None = None,
        device: str | None = None,
    ) -> Any:
        """A float32 score for each pair, in their order, or one for one pair.

        A model with several labels gives a row for each, which `apply_softmax` turns into
        probabilities. `activation_fn` replaces the checkpoint's. It gets a tensor if PyTorch has
        been imported, and otherwise an array. `inputs` is another name for `sentences`.
        """
        self._check_device(device)
        given = as_list("the pairs", inputs if sentences is None else sentences)
        is_lone = bool(given) and isinstance(given[0], str)
        pairs = _checked_pairs([given] if is_lone else given)
        start = self._prompt(prompt_name, prompt)

        def tokenize(part: Sequence[Pair]) -> list[Tokens]:
            return self._splitter.pairs(part, start, self._most)

        logits = np.empty((len(pairs), self._width), np.float32)
        for part, rows in self._run_all(pairs, tokenize, batch_size, show_progress_bar):
            logits[part] = rows
        scores = self._scores(logits, activation_fn)
        if apply_softmax and scores.ndim > 1:
            scores = _softmax(scores)
        result = converted(scores, convert_to_numpy, convert_to_tensor)
        return result[0] if is_lone else result

    def rank(
        self,
        query: str,
        documents: Iterable[str],
        top_k: int | None = None,
        return_documents: bool = False,
        **keywords: Any,
    ) -> list[dict[str, Any]]:
        """The `top_k` documents, the best first, each as its `corpus_id` and its `score`.

        With `return_documents` each has its `text` too. The other keywords go to `predict`.
        """
        if self._width != 1:
            raise InputError(f"ranking needs one score for each pair, not {self._width}")
        if isinstance(documents, str):
            raise InputError("documents should be a list of texts, not one string")
        texts = as_list("documents", documents)
        if top_k not in (None, 0):
            positive("top_k", top_k)
        scores = self.predict([(query, text) for text in texts], **keywords)
        return [
            {"corpus_id": i, "score": float(scores[i])}
            | ({"text": texts[i]} if return_documents else {})
            for i in sorted(range(len(texts)), key=lambda i: -scores[i])[:top_k]
        ]

    def tokenize(self, pairs: Sequence[Pair]) -> list[Tokens]:
        """The first half of `predict` with its defaults. The `len` of each counts its tokens."""
        return self._splitter.pairs(_checked_pairs(pairs), self._prompt(), self._most)

    def run(self, tokens: Sequence[Tokens]) -> Floats:
        """The second half of `predict`."""
        return self._scores(self._run(tokens), None)

    def _scores(self, logits: Floats, activation: Activation | None) -> Floats:
        activation = activation or self.activation_fn
        takes_tensors = "torch" in sys.modules and activation not in _ACTIVATIONS.values()
        result = activation(converted(logits, True, takes_tensors))
        scores = np.asarray(result.detach() if hasattr(result, "detach") else result, np.float32)
        return scores.reshape(len(logits)) if self._width == 1 else scores

    def _saved_activation(self) -> Activation:
        names = (
            self._saved.get("activation_fn"),
            (self._config.get("sentence_transformers") or {}).get("activation_fn"),
            self._config.get("sbert_ce_default_activation_function"),
            "torch.nn.Sigmoid" if self._width == 1 else "torch.nn.Identity",
        )
        name = str(next(filter(None, names)))
        known = _ACTIVATIONS.get(name.rpartition(".")[2])
        if known is None or not name.startswith("torch."):
            offered = ", ".join(_ACTIVATIONS)
            raise ModelError(f"the activation {name!r} should be one of torch.nn's {offered}")
        return known


def _checked_pairs(pairs: Iterable[Any]) -> list[Pair]:
    checked: list[Pair] = []
    for number, given in enumerate(pairs):
        pair = [given] if isinstance(given, str) else as_list(f"pair {number}", given)
        if len(pair) != 2:
            raise InputError(f"pair {number} should have two texts, not {len(pair)}")
        checked.append([checked_text(f"a text of pair {number}", text) for text in pair])
    return checked
