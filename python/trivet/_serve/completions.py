"""OpenAI's `/v1/chat/completions` and `/v1/completions`."""

import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from trivet._serve.completion_forms import ChatForm, CompletionForm, GenerationForm
from trivet._serve.forms import aside, check_name, read
from trivet._serve.gate import Gate
from trivet._serve.replies import EventStream, RequestError, check_limit, json_response
from trivet._serve.writer import Piece, Writer, Writing
from trivet._text.generator import Generator

_F = TypeVar("_F", bound=GenerationForm)
_Prompt = str | list[int] | list[dict[str, str]]

# Real text has about four. A prompt with more for each token that fits is not even tokenised.
_CHARACTERS_PER_TOKEN = 32


def routes(generator: Generator, gate: Gate) -> list[Route]:
    generator.generate("a", max_new_tokens=1)  # This loads the tokenizer and the code.
    parts = generator, Writer(generator, gate.metrics), gate
    return [
        gate.post("/v1/chat/completions", _Chats(*parts).answer),
        gate.post("/v1/completions", _Completions(*parts).answer),
    ]


class _Endpoint(ABC, Generic[_F]):
    """The two differ only in their prompts and in the layout of a choice."""

    form: type[_F]
    prefix: ClassVar[str]  # Of an answer's id.
    whole: ClassVar[str]  # The name of an answer's object, and that of a stream's.
    chunk: ClassVar[str]

    def __init__(self, generator: Generator, writer: Writer, gate: Gate) -> None:
        self._generator, self._writer, self._settings = generator, writer, gate.settings

    @abstractmethod
    def prompts(self, form: _F) -> Sequence[_Prompt]: ...

    @abstractmethod
    def content(self, text: str, is_chunk: bool, is_first: bool) -> dict[str, Any]: ...

    def length(self, form: _F) -> int | None:
        return form.max_tokens

    async def answer(self, request: Request, body: bytearray) -> Response:
        form = await aside(len(body), read, self.form, body)
        check_name(form.model, self._settings.name)
        job, prompt_tokens = await aside(len(body) * form.n, self._start, form)
        self._writer.metrics.input_tokens.inc(prompt_tokens)
        if form.stream:
            return EventStream(self._events(job, prompt_tokens, form.stream_options.include_usage))
        await self._writer.finish(job)
        results = enumerate(text.result() for text in job.texts)
        choices = [self._choice(Piece(i, x.text, x.finish_reason)) for i, x in results]
        usage = _usage(job, prompt_tokens)
        return json_response({**self._head(self.whole), "choices": choices, "usage": usage})

    def _start(self, form: _F) -> tuple[Writing, int]:
        """Gives the job, and the tokens of its prompts."""
        given = self.prompts(form)
        check_limit(len(given) * form.n, "choices", self._settings.max_texts)
        prompts, tokens = [], 0
        for ids in map(self._ids, given):
            prompts.append(ids)
            tokens += len(ids)
            check_limit(tokens * form.n, "tokens or more", self._settings.max_input_tokens)
        texts = [
            self._generator._start(
                ids, {**form.sampling(i), **self._bound(form, ids)}, streams=True
            )
            for ids in prompts
            for i in range(form.n)
        ]
        return Writing(texts, form.stream), tokens

    def _ids(self, prompt: _Prompt) -> list[int]:
        context = self._generator.context_length
        check_limit(_characters(prompt), "characters in a prompt", context * _CHARACTERS_PER_TOKEN)
        ids = self._generator.encode(prompt)
        if len(ids) > context:
            message = f"the prompt has {len(ids)} tokens, and the context holds only {context}"
            raise RequestError(400, message, code="context_length_exceeded")
        return ids

    def _bound(self, form: _F, ids: list[int]) -> dict[str, int | None]:
        """The server's limit matters only if the context and the checkpoint allow more."""
        room, limit = self._generator.context_length - len(ids), self._settings.max_new_tokens
        if (asked := self.length(form)) is not None:
            check_limit(min(asked, room), "tokens to generate", limit)
        elif min(room, self._generator._core.defaults().max_new_tokens or room) > limit:
            asked = limit
        return {"max_new_tokens": asked}

    async def _events(
        self, job: Writing, prompt_tokens: int, with_usage: bool
    ) -> AsyncGenerator[dict[str, Any], None]:
        head = self._head(self.chunk) | ({"usage": None} if with_usage else {})
        begun: set[int] = set()
        going = len(job.texts)
        with self._writer.working_on(job):
            while going:
                await job.news()
                while job.pieces:
                    piece = job.pieces.popleft()
                    yield {
                        **head,
                        "choices": [self._choice(piece, True, piece.choice not in begun)],
                    }
                    begun.add(piece.choice)
                    going -= piece.finish_reason is not None
        if with_usage:
            yield {**head, "choices": [], "usage": _usage(job, prompt_tokens)}

    def _head(self, kind: str) -> dict[str, Any]:
        identity, name = f"{self.prefix}-{secrets.token_hex(12)}", self._settings.name
        return {"id": identity, "object": kind, "created": int(time.time()), "model": name}

    def _choice(self, piece: Piece, is_chunk: bool = False, is_first: bool = True) -> Any:
        content, reason = self.content(piece.text, is_chunk, is_first), piece.finish_reason
        return {"index": piece.choice, **content, "logprobs": None, "finish_reason": reason}


class _Chats(_Endpoint[ChatForm]):
    form = ChatForm
    prefix, whole, chunk = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def prompts(self, form: ChatForm) -> Sequence[_Prompt]:
        return [[message.for_template() for message in form.messages]]

    def content(self, text: str, is_chunk: bool, is_first: bool) -> dict[str, Any]:
        role = {"role": "assistant"} if is_first else {}
        return {"delta" if is_chunk else "message": {**role, "content": text}}

    def length(self, form: ChatForm) -> int | None:
        given = form.max_tokens, form.max_completion_tokens
        return min((x for x in given if x is not None), default=None)


class _Completions(_Endpoint[CompletionForm]):
    form = CompletionForm
    prefix, whole, chunk = "cmpl", "text_completion", "text_completion"

    def prompts(self, form: CompletionForm) -> Sequence[_Prompt]:
        return form.prompt

    def content(self, text: str, is_chunk: bool, is_first: bool) -> dict[str, Any]:
        return {"text": text}


def _characters(prompt: _Prompt) -> int:
    if isinstance(prompt, str):
        return len(prompt)
    return sum(len(x) for item in prompt if isinstance(item, dict) for x in item.values())


def _usage(job: Writing, prompt_tokens: int) -> dict[str, int]:
    new = sum(text.tokens for text in job.texts)
    total = prompt_tokens + new
    return {"prompt_tokens": prompt_tokens, "completion_tokens": new, "total_tokens": total}
