"""Reading the JSON of a request. A field that a form does not list is refused, never ignored."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    WrapValidator,
    model_validator,
)
from pydantic_core import PydanticCustomError, from_json, to_json

from trivet._hub import PREFIX
from trivet._serve.replies import RequestError

_F = TypeVar("_F", bound="Form")
_T = TypeVar("_T")

# So many bytes take a millisecond or two to tokenise, which is no more than waking a thread may.
_SMALL = 8 << 10
# They are few, because a text takes a hundred times its size while it is being tokenised.
_helpers = ThreadPoolExecutor(2, "trivet-request")

_MOST_FIELDS = 1000  # Each unknown one makes an error of its own, which is slow.

# Otherwise a long list of wrong items would make as many errors.
Items = Annotated[list[_T], Field(fail_fast=True)]
Some = Annotated[Items[_T], Field(min_length=1)]
Count = Annotated[int, Field(ge=1)]


class Form(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        """Clients send null for what they leave open."""
        if not isinstance(given, dict):
            raise PydanticCustomError("form", "should be an object")
        if len(given) > _MOST_FIELDS:
            raise PydanticCustomError("form", "has more fields than any request needs")
        return {name: x for name, x in given.items() if x is not None}


def only(*neutral: Any) -> AfterValidator:
    """For a field that is not supported, save for the values with which it changes nothing."""

    def check(value: Any) -> Any:
        if value not in neutral:
            allowed = " or ".join(to_json(x).decode() for x in neutral)
            raise PydanticCustomError("form", f"is supported only as {allowed}")
        return value

    return AfterValidator(check)


def described(choices: str) -> WrapValidator:
    """One error for a union, in place of one for each of its members."""

    def check(value: Any, validate: Callable[[Any], Any]) -> Any:
        try:
            return validate(value)
        except ValidationError:
            raise PydanticCustomError("form", f"should be {choices}") from None

    return WrapValidator(check)


def _as_list(given: Any) -> Any:
    is_ids = isinstance(given, list) and given and isinstance(given[0], int)
    return [given] if is_ids or isinstance(given, str) else given


Texts = Annotated[
    Some[str] | Some[Some[int]],
    described("a string, some token ids, or a list of either that is not empty"),
    BeforeValidator(_as_list),
]


def read(form: type[_F], body: bytearray) -> _F:
    try:
        return form.model_validate(from_json(body, cache_strings="keys"))
    except ValidationError as error:
        first = error.errors(include_url=False, include_input=False)[0]
        param = ".".join(map(str, first["loc"]))
        causes = {"extra_forbidden": "is not supported", "missing": "is missing"}
        cause = causes.get(first["type"], first["msg"].removeprefix("Input "))
        joint = " " if cause[0].islower() else ": "
        raise RequestError(
            400, (param or "the body") + joint + cause, param=param or None
        ) from None
    except ValueError as error:
        raise RequestError(400, f"the body is not valid JSON: {error}") from None


def check_name(asked: str | None, served: str) -> None:
    if asked is not None and served not in (asked, asked.removeprefix(PREFIX)):
        message = f'the only model here is "{served}"'
        raise RequestError(404, message, param="model", code="model_not_found")


async def aside(size: int, function: Callable[..., _T], *arguments: Any) -> _T:
    """Calls a function that works on so many bytes, on another thread unless they are few."""
    if size <= _SMALL:
        return function(*arguments)
    return await asyncio.get_running_loop().run_in_executor(_helpers, function, *arguments)
