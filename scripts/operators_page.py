"""Writes docs/operators.md from the importer's table, or the file that is named."""

import sys
import textwrap
from collections.abc import Iterable
from pathlib import Path

import onnx

from trivet import _core

PAGE = """\
# ONNX operators

<!-- `make docs` writes this page from the tables in src/frontend/onnx. -->

Of the {total} operators in ONNX's default domain, Trivet imports {count},
at opsets {oldest} to {newest}. An attribute or a form that it lacks is a `ModelError`, and one such
error lists all the nodes whose operators it lacks.

## Supported

{plain}

## Supported with limits

| operator | limits |
|---|---|
{limited}

## Not supported

{missing}
"""


def paragraph(names: Iterable[str]) -> str:
    return textwrap.fill(", ".join(sorted(names)) + ".", 100)


def page() -> str:
    limits = _core.onnx_operators()
    oldest, newest = _core.onnx_opsets
    schemas = onnx.defs.get_all_schemas_with_history()
    standard = {s.name for s in schemas if not s.domain and s.since_version <= newest}
    groups: dict[str, list[str]] = {}
    for name, text in limits.items():
        groups.setdefault(text, []).append(name)
    plain = groups.pop("")
    return PAGE.format(
        count=len(standard & limits.keys()),
        total=len(standard),
        oldest=oldest,
        newest=newest,
        plain=paragraph(plain),
        limited="\n".join(f"| {', '.join(names)} | {text} |" for text, names in groups.items()),
        missing=paragraph(standard - limits.keys()),
    )


if __name__ == "__main__":
    usual = Path(__file__).parents[1] / "docs" / "operators.md"
    (Path(sys.argv[1]) if len(sys.argv) > 1 else usual).write_text(page())
