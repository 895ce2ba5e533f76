"""Writes the pages of docs/reference that follow from the code, there or in the folder named."""

import argparse
import ast
import inspect
import itertools
import re
import subprocess
import sys
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import onnx

import trivet
from trivet import _core
from trivet._serve import command as serve_command
from trivet._text import command as generate_command

NOTE = "<!-- `make docs` writes this page from {}. -->"


def listed(names: Iterable[str]) -> str:
    return textwrap.fill(", ".join(sorted(names)) + ".", 100)


def operators_page() -> Iterator[str]:
    limits = _core.onnx_operators()
    oldest, newest = _core.onnx_opsets
    schemas = onnx.defs.get_all_schemas_with_history()
    standard = {s.name for s in schemas if not s.domain and s.since_version <= newest}
    groups: dict[str, list[str]] = {}
    for name, text in limits.items():
        groups.setdefault(text, []).append(name)
    yield "# Operators"
    yield NOTE.format("the tables in src/frontend")
    yield "[The guide to PyTorch](../guide/pytorch.md#operators) says which of its operators work."
    yield "## ONNX"
    yield (
        f"Of the {len(standard)} operators in ONNX's default domain, Trivet imports "
        f"{len(standard & limits.keys())}, at opsets {oldest} to {newest}. These have no limits:"
    )
    yield listed(groups.pop(""))
    yield "These have limits, and a node that is past one is a `ModelError`:"
    rows = (f"| {', '.join(names)} | {text} |" for text, names in groups.items())
    yield "\n".join(["| operator | limits |", "|---|---|", *rows])
    yield f"These are not supported: {listed(standard - limits.keys())}"
    yield "A name with `com.microsoft` before it is an operator of ONNX Runtime's own domain."
    yield "## MXNet"
    yield listed(f"`{name}`" for name in _core.mxnet_operators())


def help_of(*command: str) -> str:
    return subprocess.check_output([*command, "--help"], text=True).strip()


def option_rows(text: str) -> list[str]:
    """A row for each option in a command's help, which may go on over several lines."""
    entries = re.split(r"\n(?=  \S)", text.partition("\nOptions:")[2].partition("\n\n")[0])[1:]
    rows = []
    for entry in entries:
        # A long option has its meaning on the next line, and a short one in the 31st column.
        option, _, meaning = (
            entry.partition("\n") if "\n" in entry else (entry[:30], "", entry[30:])
        )
        option = re.sub(r" Excludes:.*| \.\.\.$", "", option.strip())
        meaning = " ".join(meaning.split()).replace("<", "&lt;")
        rows += [] if option == "-h,--help" else [f"| `{option}` | {meaning} |"]
    return rows


def table(rows: Iterable[str]) -> str:
    return "\n".join(["| option | meaning |", "|---|---|", *rows])


def python_section(parser: argparse.ArgumentParser) -> Iterator[str]:
    _, model, *options = parser._actions
    yield f"## `{parser.prog} MODEL`"
    yield f"{parser.description} MODEL is {model.help}. It takes only these options."
    values = (f" {x.metavar or x.dest.upper()}" if x.nargs != 0 else "" for x in options)
    pairs = zip(options, values, strict=True)
    yield table(f"| `{','.join(x.option_strings)}{value}` | {x.help} |" for x, value in pairs)


def command_page() -> Iterator[str]:
    names = re.findall(r"^  (\w+)", help_of("trivet").partition("Subcommands:")[2], re.MULTILINE)
    helps = {name: help_of("trivet", name) for name in names if name not in ("generate", "serve")}
    common = [row for row in option_rows(helps["inspect"]) if row in option_rows(helps["compile"])]
    yield "# The `trivet` command"
    yield NOTE.format("the command's help")
    yield (
        "MODEL is an artifact, or any [source](../guide/importing.md) but PyTorch's. The exit "
        "status is 0 for\nsuccess, 1 for a failure, and 2 for a wrong call. An output file is "
        "written whole or not at all.\n[Measuring](../guide/measuring.md#beside-other-engines) "
        "describes the other command, `trivet-compare`.\n`python -m trivet` is `trivet` too. "
        "`hf:NAME` and `generate` need the command that pip installs, with the `text` extra, "
        "and `serve` needs the `serve` extra."
    )
    yield "## Options of every command that takes a MODEL"
    yield table(common)
    for text in helps.values():
        purpose, usage, *_ = text.splitlines()
        yield f"## `{usage.removeprefix('Usage: ').replace(' [OPTIONS]', '')}`"
        yield f"{purpose}."
        if own := [row for row in option_rows(text) if row not in common]:
            yield table(own)
    yield from python_section(generate_command.make_parser())
    yield from python_section(serve_command.make_parser())


def prose(thing: Any) -> str:
    """Its docstring as Markdown, without the signature that nanobind puts first."""
    text = re.sub(r"\A\w+\(.*\) -> .*\n\n", "", inspect.getdoc(thing) or "")
    text = re.sub(r"^>>> .*\n+|^(Args|Attributes):\n", "", text, flags=re.MULTILINE)
    return re.sub(r"^    ([\w, ]+): ", r"- `\1`: ", text, flags=re.MULTILINE).replace(" " * 8, "  ")


def parameters(function: Any) -> str:
    """Its parameters with their defaults. Type checkers and `help` show the types."""
    if not inspect.isfunction(function) and not inspect.isclass(function):
        names = re.findall(r"(\w+): ", function.__doc__.partition("\n")[0])
        return f"({', '.join(names)})"
    given = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
    return str(inspect.Signature(bare)).replace("'", '"')


def item(name: str, doc: str) -> str:
    return f"- `{name}`: {' '.join(doc.split())}" if doc else f"- `{name}`"


def fields_of(kind: type) -> Iterator[tuple[str, str]]:
    """Each field of a record, with the string that follows it in the source."""
    if not hasattr(kind, "__match_args__"):  # Dataclasses and named tuples have it.
        return
    (definition,) = ast.parse(inspect.getsource(kind)).body
    assert isinstance(definition, ast.ClassDef)
    for field, after in itertools.pairwise([*definition.body, None]):
        if isinstance(field, ast.AnnAssign):
            doc = ast.literal_eval(after.value) if isinstance(after, ast.Expr) else ""
            yield ast.unparse(field.target), doc


def members_of(owner: Any) -> Iterator[tuple[str, str]]:
    bases = [base for base in getattr(owner, "__mro__", [owner]) if "trivet" in repr(base)]
    for name, member in (pair for base in reversed(bases) for pair in vars(base).items()):
        if not name.startswith("_") and (callable(member) or isinstance(member, property)):
            yield name + (parameters(member) if callable(member) else ""), prose(member)


def describe(name: str, thing: Any) -> Iterator[str]:
    made = trivet.InferenceSession, trivet.Generator, trivet.Embedder, trivet.Reranker
    is_called = not inspect.ismodule(thing) and (not inspect.isclass(thing) or thing in made)
    yield f"## `trivet.{name}`"
    if is_called:
        yield f"```\n{textwrap.fill(name + parameters(thing), 100, subsequent_indent='    ')}\n```"
    yield prose(thing).strip()
    if inspect.isclass(thing):
        members = [*fields_of(thing), *members_of(thing)]
    elif inspect.ismodule(thing):
        public = getattr(thing, "__all__", vars(thing))
        members = [pair for pair in members_of(thing) if pair[0].partition("(")[0] in public]
    else:
        return
    if documented := [item(member, doc) for member, doc in members if doc]:
        yield "\n".join(documented)
    if rest := [f"`{member}`" for member, doc in members if not doc]:
        yield f"It {'also ' if documented else ''}has {', '.join(rest)}."


def python_page() -> Iterator[str]:
    first = ["compile", "load", "Model", "Stream", "verify", "Verification", "InferenceSession"]
    text = ["Generator", "Generation", "GeneratorTotals", "Embedder", "Reranker"]
    graphs = ["import_model", "Graph", "Value", "Size", "ops", "zoo"]
    profiles = ["BenchmarkResult", "Profile", "ProfileRow", "MachineLimits"]
    yield "# Python"
    yield NOTE.format("the docstrings in python/trivet")
    yield (
        "The guides describe [`trivet.onnx_backend`](../guide/from-onnxruntime.md), "
        "[`trivet.ray`](../guide/ray.md),\n[`trivet.serve`](../guide/serving.md#from-python) "
        "and [`trivet.tvm`](../guide/from-tvm.md)."
    )
    errors = [name for name in trivet.__all__ if name.endswith("Error")]
    others = [name for name in trivet.__all__ if name not in errors]
    for name in dict.fromkeys([*first, *text, *graphs, *profiles, *others, *errors]):
        yield from describe(name, getattr(trivet, name))


PAGES = {"operators.md": operators_page, "command.md": command_page, "python.md": python_page}

if __name__ == "__main__":
    usual = Path(__file__).parents[1] / "docs" / "reference"
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else usual
    for file, page in PAGES.items():
        (folder / file).write_text("\n\n".join(page()) + "\n")
