"""Libraries that only some of Trivet needs."""

import importlib
import importlib.util
from typing import Any

from trivet._errors import Error


def text_library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise Error(f"this needs {error.name}: pip install 'trivet[text]'") from error


def require_server(kind: type[Exception]) -> None:
    for name in ("prometheus_client", "pydantic", "starlette", "uvicorn"):
        if importlib.util.find_spec(name) is None:
            raise kind(f"this needs {name}: pip install 'trivet[serve]'")
