"""Reads the #include lines of the project's C++."""

import re
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def included_names(file: Path) -> list[str]:
    return re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', file.read_text(), re.MULTILINE)


def find_header(name: str, includer: Path, search_path: Iterable[Path]) -> Path | None:
    """The file that `name` stands for, or None if it is not on the search path."""
    candidates = (folder / name for folder in (includer.parent, *search_path))
    return next((file.resolve() for file in candidates if file.is_file()), None)
