"""OpenAI's `/v1/embeddings`."""

import base64
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from trivet._serve.forms import Count, Form, Texts, aside, check_name, read
from trivet._serve.gate import Gate
from trivet._serve.packer import Encoding, Packer
from trivet._serve.replies import RequestError, check_limit, json_response
from trivet._text.embedder import Embedder


class _EmbeddingForm(Form):
    model: str | None = None
    input: Texts
    dimensions: Count | None = None
    encoding_format: Literal["float", "base64"] = "float"
    prompt_name: str | None = None
    user: str = ""


def routes(embedder: Embedder, gate: Gate) -> list[Route]:
    embedder.encode("a")  # This loads the code.
    return [gate.post("/v1/embeddings", _Endpoint(embedder, gate).answer)]


class _Endpoint:
    def __init__(self, embedder: Embedder, gate: Gate) -> None:
        self._embedder, self._settings = embedder, gate.settings
        self._packer = Packer(embedder, gate.metrics)
        self._width = embedder.get_embedding_dimension()

    async def answer(self, request: Request, body: bytearray) -> Response:
        form, job = await aside(len(body), self._read, body)
        vectors = await self._packer.encode(job)
        return await aside(vectors.size, self._response, form, vectors, job.tokens)

    def _read(self, body: bytearray) -> tuple[_EmbeddingForm, Encoding]:
        form = read(_EmbeddingForm, body)
        check_name(form.model, self._settings.name)
        if (form.dimensions or 0) > self._width:
            message = f"dimensions should be at most the model's {self._width}"
            raise RequestError(400, message, param="dimensions")
        inputs: list[Any] = form.input
        check_limit(len(inputs), "inputs", self._settings.max_texts)
        if isinstance(inputs[0], str):
            texts = self._embedder.tokenize(inputs, form.prompt_name)
        elif form.prompt_name is not None:
            raise RequestError(400, "prompt_name needs texts, not token ids", param="prompt_name")
        else:
            texts = [self._embedder.from_ids(ids) for ids in inputs]
        return form, Encoding(texts, self._settings.max_input_tokens)

    def _response(self, form: _EmbeddingForm, vectors: NDArray[Any], tokens: int) -> Response:
        if form.dimensions not in (None, self._width):
            vectors = _shortened(vectors, form.dimensions)
        is_plain = form.encoding_format == "float"
        rows = vectors.tolist() if is_plain else [base64.b64encode(x.tobytes()) for x in vectors]
        data = [{"object": "embedding", "index": i, "embedding": x} for i, x in enumerate(rows)]
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        head = {"object": "list", "model": self._settings.name}
        return json_response({**head, "data": data, "usage": usage})


def _shortened(vectors: NDArray[Any], width: int | None) -> NDArray[Any]:
    """Each keeps its length, so a unit vector stays one, as OpenAI's do."""
    first = vectors[:, :width]
    before, after = (np.linalg.norm(x, axis=1, keepdims=True) for x in (vectors, first))
    with np.errstate(all="ignore"):
        return np.where(after > 0, first * (before / after), first)
