"""Runs the examples of the manual's pages. docs/internals/testing.md says how each kind is run."""

import contextlib
import doctest
import re
import shlex
import sys
from typing import NamedTuple

from deployment import ROOT, succeed

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*/*.md"))]


class Block(NamedTuple):
    language: str
    quoted: str  # The path of the file that it is from, if it names one.
    text: str


def blocks_of(page):
    found = re.findall(r"^```(\w*) ?(\S*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [Block(*parts) for parts in found]


def run_page(page, folder, build=None):
    """`build` makes a program of a source file in C or C++, and returns its path."""
    variables = {}
    with contextlib.chdir(folder):
        for language, quoted, text in blocks_of(page):
            if quoted:
                assert text in (ROOT / quoted).read_text()
            elif language == "python":
                exec(compile(text, page.name, "exec"), variables)
            elif language == "sh":
                for line in re.findall(r"^trivet\b.*", text, re.MULTILINE):
                    # The build tree's own command leaves text to Python's.
                    python = [sys.executable, "-m"] if line.startswith("trivet generate") else []
                    succeed(*python, *shlex.split(line, comments=True))
            elif language == "console":
                check_output(*text.removeprefix("$ ").split("\n", 1))
            elif language in ("c", "cpp"):
                (source := folder / f"example.{language}").write_text(text)
                succeed(build(source))


def check_output(command, expected):
    printed = succeed(*shlex.split(command))
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.OutputChecker().check_output(expected, printed, flags), printed
