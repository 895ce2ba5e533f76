"""The bodies of OpenAI's requests for a chat and for a completion."""

from typing import Annotated, Any, Literal

from pydantic import Field

from trivet._serve.forms import Count, Form, Items, Some, Texts, described, only

# Each is looked for after every token, on the thread that all requests share.
_Stop = Annotated[str, Field(min_length=1, max_length=256)]
_Stops = Annotated[
    _Stop | Annotated[Items[_Stop], Field(max_length=64)],
    described("a string of 1 to 256 characters, or a list of up to 64 of those"),
]
_Length = Annotated[int, Field(ge=0)]


class _StreamOptions(Form):
    include_usage: bool = False
    include_obfuscation: Annotated[bool, only(False)] = False


class GenerationForm(Form):
    model: str | None = None
    n: Count = 1
    stream: bool = False
    stream_options: _StreamOptions = _StreamOptions()
    max_tokens: _Length | None = None
    seed: Annotated[int, Field(ge=-(2**63), lt=2**64)] | None = None
    stop: _Stops | None = None
    temperature: float | None = None
    top_p: float | None = None
    user: str = ""
    frequency_penalty: Annotated[float, only(0)] = 0
    presence_penalty: Annotated[float, only(0)] = 0
    logit_bias: Annotated[Any, only({})] = None

    # OpenAI lacks these, and other servers have them under the same names.
    top_k: int | None = None
    min_p: float | None = None
    ignore_eos: bool | None = None
    # Much further from 1, it would make scores overflow.
    repetition_penalty: Annotated[float, Field(ge=0.01, le=100)] | None = None

    def sampling(self, choice: int) -> dict[str, Any]:
        """Keywords for the generator. The choices for one prompt take successive seeds."""
        alike = "temperature", "top_p", "top_k", "min_p", "ignore_eos", "repetition_penalty"
        seed = None if self.seed is None else (self.seed + choice) % 2**64
        return {"seed": seed, "stop": self.stop or None, **{x: getattr(self, x) for x in alike}}


class CompletionForm(GenerationForm):
    prompt: Texts
    max_tokens: _Length | None = 16
    best_of: Annotated[int, only(1)] = 1
    echo: Annotated[bool, only(False)] = False
    suffix: Annotated[str, only("")] = ""


class _Part(Form):
    type: Literal["text"]
    text: str


class _Message(Form):
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[str | Items[_Part], described("a string, or a list of parts of text")]
    name: str | None = None
    # Clients send an answer back with these.
    tool_calls: Annotated[Any, only([])] = None
    annotations: Annotated[Any, only([])] = None

    def for_template(self) -> dict[str, str]:
        """Templates know only the older name for a developer's message."""
        role = "system" if self.role == "developer" else self.role
        parts = self.content
        content = parts if isinstance(parts, str) else "\n".join(part.text for part in parts)
        return {"role": role, "content": content, **({"name": self.name} if self.name else {})}


class ChatForm(GenerationForm):
    messages: Some[_Message]
    max_completion_tokens: _Length | None = None
    logprobs: Annotated[bool, only(False)] = False
    top_logprobs: Annotated[int, only(0)] = 0
    response_format: Annotated[Any, only({"type": "text"})] = None
    modalities: Annotated[Any, only(["text"])] = None
    tools: Annotated[Any, only([])] = None
    tool_choice: Annotated[Any, only("none", "auto")] = None
    store: Annotated[bool, only(False)] = False

    # These change no answer.
    parallel_tool_calls: bool = True
    metadata: Any = None
    prompt_cache_key: str = ""
    safety_identifier: str = ""
    service_tier: str = ""
