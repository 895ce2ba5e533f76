"""Checks that no module of the Python package imports itself, by way of others.

An import inside a function counts too, since that is how a circle hides.
"""

import ast
import graphlib
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

from includes import ROOT


def modules_in(package: Path) -> dict[str, Path]:
    def name(file: Path) -> str:
        parts = file.relative_to(package.parent).with_suffix("").parts
        return ".".join(parts).removesuffix(".__init__")

    return {name(file): file for file in sorted(package.rglob("*.py"))}


def imports_of(file: Path, modules: Collection[str]) -> Iterator[str]:
    """The package's imports are all absolute, which ruff checks."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                is_module = submodule in modules or alias.name == "_core"
                yield submodule if is_module else str(node.module)


def circle(package: Path) -> str | None:
    modules = modules_in(package)
    graph = {name: sorted(imports_of(file, modules)) for name, file in modules.items()}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return f"an import circle: {' imports '.join(reversed(error.args[1]))}"
    return None


if __name__ == "__main__":
    sys.exit(circle(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "python" / "trivet"))
