"""Chat templates. They are a stranger's code, so they run in Jinja's sandbox."""

import functools
import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NoReturn

from trivet._errors import InputError, ModelError
from trivet._extras import text_library

jinja2 = text_library("jinja2")


class _Generation(text_library("jinja2.ext").Extension):  # type: ignore[misc]
    """`{% generation %}` marks an assistant's words for training, and changes no text."""

    tags = frozenset({"generation"})

    def parse(self, parser: Any) -> Any:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(message: str) -> NoReturn:
    raise InputError(f"the chat template refuses these messages: {message}")


def _to_json(value: Any, ensure_ascii: bool = False, **layout: Any) -> str:
    """Jinja's own filter escapes what HTML would misread."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **layout)


@functools.lru_cache(maxsize=8)
def _compiled(template: str) -> Any:
    environment = text_library("jinja2.sandbox").ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, "jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = _to_json
    environment.globals["raise_exception"] = _refuse
    environment.globals["strftime_now"] = lambda form: datetime.now().strftime(form)
    return environment.from_string(template)


def render(
    template: str,
    messages: Sequence[Mapping[str, Any]],
    tokens: Mapping[str, str],
    opens_turn: bool,
) -> str:
    """The text of `messages`. With `opens_turn`, the start of the assistant's turn follows."""
    try:
        text = _compiled(template).render(
            tokens, messages=messages, add_generation_prompt=opens_turn, tools=None, documents=None
        )
    except (jinja2.TemplateSyntaxError, jinja2.exceptions.SecurityError) as error:
        raise ModelError(f"the chat template is invalid: {error}") from error
    except (jinja2.TemplateError, TypeError, ValueError, LookupError, ArithmeticError) as error:
        raise InputError(f"the chat template cannot take these messages: {error}") from error
    return str(text)
