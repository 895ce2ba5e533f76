"""Runs clang-tidy on what a build compiles, except on content that has passed before."""

import argparse
import hashlib
import json
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from includes import ROOT, find_header, included_names

# The commands are g++'s, and name warnings that Clang does not have.
TIDY = ["clang-tidy-22", "--quiet", "--extra-arg=-Wno-unknown-warning-option"]
GCC_ONLY_FLAG = "-fno-gnu-unique"


class Linter:
    def __init__(self, build: Path, cache: Path) -> None:
        self.build = build
        self.cache = cache
        version = subprocess.check_output([TIDY[0], "--version"], text=True).splitlines()[0]
        self.setup = [version, *TIDY, (ROOT / ".clang-tidy").read_text()]

    def check(self, file: Path, command: str) -> bool:
        passed = self.cache / self.key(file, command)
        if passed.exists():
            return True
        call = [*TIDY, f"--removed-arg={GCC_ONLY_FLAG}", "-p", str(self.build), str(file)]
        result = subprocess.run(call, capture_output=True, text=True)
        if result.returncode != 0:
            print(result.stdout or result.stderr, flush=True)
            return False
        passed.touch()
        return True

    def key(self, file: Path, command: str) -> str:
        """A hash of all that the verdict depends on, which is the same in every checkout."""
        flags = command.replace(str(self.build), "BUILD").replace(str(ROOT), "ROOT")
        search_path = [Path(word[2:]) for word in shlex.split(command) if word.startswith("-I")]
        texts = [source.read_text() for source in with_headers(file, search_path)]
        return hashlib.sha256(json.dumps([self.setup, flags, texts]).encode()).hexdigest()


def with_headers(file: Path, search_path: list[Path]) -> list[Path]:
    """`file`, and the project's headers that it reaches."""
    found = [file]
    for source in found:
        for name in included_names(source):
            header = find_header(name, source, search_path)
            if header and header not in found:
                found.append(header)
    return found


def project_commands(build: Path) -> dict[Path, str]:
    entries = json.loads((build / "compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in entries}
    return {
        file: command
        for file, command in commands.items()
        if file.is_relative_to(ROOT) and not file.is_relative_to(build)
    }


def main() -> str | None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a configured build tree")
    parser.add_argument("paths", type=Path, nargs="*", default=[ROOT], help="check only these")
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()

    args.cache.mkdir(parents=True, exist_ok=True)
    linter = Linter(args.build.resolve(), args.cache)
    commands = project_commands(linter.build)
    files = [file for file in commands if any(file.is_relative_to(p.resolve()) for p in args.paths)]
    with ThreadPoolExecutor(args.jobs) as pool:
        verdicts = list(pool.map(lambda file: linter.check(file, commands[file]), files))
    if all(verdicts):
        return None
    return f"clang-tidy found faults in {verdicts.count(False)} of {len(verdicts)} files"


if __name__ == "__main__":
    sys.exit(main())
