"""Checks that each folder includes only what src/CMakeLists.txt lets it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from includes import ROOT, find_header, included_names

PUBLIC_FOLDER = "include/trivet"

# Outside headers that only one folder may include.
LLVM_HEADERS = re.compile(r"(llvm|llvm-c|lld)/.*")
# C++'s own headers have no extension, and the other libraries' lie in folders or are named here.
SYSTEM_HEADERS = re.compile(
    r"(sys|linux|asm)/.*|csignal|(?!(dlpack|xxhash|zip|stdint|stddef)\.h)\w+\.h"
)
GATEKEEPERS = {"src/backend/cpu/llvm": LLVM_HEADERS, "src/platform": SYSTEM_HEADERS}


def visible_folders(root: Path) -> dict[str, set[str]]:
    """For each folder, those whose headers it may include."""
    visible = {PUBLIC_FOLDER: {PUBLIC_FOLDER}}
    rules = (root / "src" / "CMakeLists.txt").read_text()
    # A folder is declared after those that it depends on.
    for arguments in re.findall(r"^trivet_folder\((.*?)\)", rules, re.MULTILINE | re.DOTALL):
        words = arguments.split()
        folder, *depends = (f"src/{word}" for word in words if not word.isupper())
        below = (root / folder).rglob("*") if "TREE" in words else ()
        own = {folder, *(str(path.relative_to(root)) for path in below if path.is_dir())}
        allowed = own.union([PUBLIC_FOLDER], *(visible[other] for other in depends))
        visible |= dict.fromkeys(own, allowed)
    visible["python/binding"] = {"python/binding", *visible.get("src/driver", ())}
    return visible


def faults(root: Path) -> Iterator[str]:
    visible = visible_folders(root)
    for top in ("include", "src", "python"):
        for file in sorted((root / top).rglob("*")):
            if file.suffix in (".cpp", ".h", ".hpp"):
                for fault in faults_of(file, root, visible):
                    yield f"{file.relative_to(root)}: {fault}"


def faults_of(file: Path, root: Path, visible: dict[str, set[str]]) -> Iterator[str]:
    folder = str(file.parent.relative_to(root))
    if folder not in visible:
        yield f"{folder} has no trivet_folder line in src/CMakeLists.txt"
        return
    for name in included_names(file):
        if header := find_header(name, file, [root / "src", root / "include"]):
            if str(header.parent.relative_to(root)) not in visible[folder]:
                yield f"{folder} may not include {name}"
            continue
        for keeper, headers in GATEKEEPERS.items():
            if headers.fullmatch(name) and folder != keeper:
                yield f"only {keeper} may include {name}"


if __name__ == "__main__":
    checkout = Path(sys.argv[1]).resolve() if len(sys.argv) > 1 else ROOT
    sys.exit("\n".join(faults(checkout)) or None)
