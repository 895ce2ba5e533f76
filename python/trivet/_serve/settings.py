"""The options of a server. The command makes its flags from them."""

import os
from dataclasses import dataclass, field, fields
from typing import Any

from trivet._errors import InputError

KEY_VARIABLE = "TRIVET_API_KEY"


def _limit(default: int, meaning: str) -> Any:
    return field(default=default, metadata={"meaning": meaning})


@dataclass(frozen=True, kw_only=True)
class Settings:
    name: str
    api_key: str | None = field(default_factory=lambda: os.environ.get(KEY_VARIABLE), repr=False)
    max_requests: int = _limit(1024, "The most requests that wait or run at one time")
    max_body_bytes: int = _limit(8 << 20, "The largest body of a request with text")
    max_tensor_bytes: int = _limit(64 << 20, "The largest body of a request with tensors")
    max_texts: int = _limit(2048, "The most inputs, documents or choices of a request")
    max_input_tokens: int = _limit(300_000, "The most tokens in all the texts of a request")
    max_new_tokens: int = _limit(32_768, "The most tokens that are generated for a choice")
    max_batch_rows: int = _limit(32, "The most rows of tensors that are joined for one run")

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name or not self.name.isprintable():
            raise InputError(f"name should be some printable text, not {self.name!r}")
        # An empty key is most likely a variable that was not set, and must not open the server.
        if self.api_key is not None and not _fits_a_header(self.api_key):
            raise InputError("the key should be printable ASCII, without spaces, and not empty")
        for limit in LIMITS:
            if type(value := getattr(self, limit.name)) is not int or value < 1:
                raise InputError(f"{limit.name} should be a count from 1 up, not {value!r}")


LIMITS = [each for each in fields(Settings) if each.metadata]


def _fits_a_header(key: object) -> bool:
    return isinstance(key, str) and bool(key) and all("!" <= letter <= "~" for letter in key)
