"""Libraries that only some of Trivet needs."""

import importlib
from typing import Any

from trivet._errors import Error


def text_library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise Error(f"this needs {error.name}: pip install 'trivet[text]'") from error
