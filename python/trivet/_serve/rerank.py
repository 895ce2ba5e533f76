"""`/v1/rerank`, in the form that Cohere and Jina share."""

import secrets
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from trivet._errors import ModelError
from trivet._serve.forms import Form, Some, aside, check_name, described, read
from trivet._serve.gate import Gate
from trivet._serve.packer import Encoding, Packer
from trivet._serve.replies import check_limit, json_response
from trivet._text.reranker import Reranker


class _Document(Form):
    text: str


class _RerankForm(Form):
    model: str | None = None
    query: str
    documents: Some[Annotated[str | _Document, described('a string, or an object with a "text"')]]
    top_n: Annotated[int, Field(ge=0)] = 0  # 0 is all of them.
    return_documents: bool = True
    user: str = ""

    def texts(self) -> list[str]:
        return [x if isinstance(x, str) else x.text for x in self.documents]


def routes(reranker: Reranker, gate: Gate) -> list[Route]:
    if reranker.num_labels != 1:
        raise ModelError("a model with several scores for a pair cannot rank: give the task infer")
    reranker.predict([("a", "a")])  # This loads the code.
    return [gate.post("/v1/rerank", _Endpoint(reranker, gate).answer)]


class _Endpoint:
    def __init__(self, reranker: Reranker, gate: Gate) -> None:
        self._reranker, self._settings = reranker, gate.settings
        self._packer = Packer(reranker, gate.metrics)

    async def answer(self, request: Request, body: bytearray) -> Response:
        form = await aside(len(body), read, _RerankForm, body)
        check_name(form.model, self._settings.name)
        check_limit(len(form.documents), "documents", self._settings.max_texts)
        # The query is tokenised once for each document, so a small body can be much work.
        size = sum(len(form.query) + len(text) for text in form.texts())
        check_limit(size, "characters in its pairs", self._settings.max_body_bytes)
        job = await aside(size, self._tokenize, form)
        return self._response(form, await self._packer.encode(job), job.tokens)

    def _tokenize(self, form: _RerankForm) -> Encoding:
        pairs = self._reranker.tokenize([(form.query, text) for text in form.texts()])
        return Encoding(pairs, self._settings.max_input_tokens)

    def _response(self, form: _RerankForm, scores: NDArray[Any], tokens: int) -> Response:
        texts, order = form.texts(), np.argsort(-scores, kind="stable")[: form.top_n or None]
        results = [
            {"index": i, "relevance_score": scores[i].item()}
            | ({"document": {"text": texts[i]}} if form.return_documents else {})
            for i in order.tolist()
        ]
        head = {"id": f"rerank-{secrets.token_hex(12)}", "model": self._settings.name}
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return json_response({**head, "results": results, "usage": usage})
