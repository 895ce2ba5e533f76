"""Gathers all that checks Trivet on a machine with a GPU, which needs no LLVM and no network."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MOST_BYTES = 50_000_000
# Any system has the other libraries that these programs need.
CARRIED_LIBRARY = r"lib(?:trivet|fmt|zip)\S* => (\S+)"
SOURCES = {
    "python/trivet": "python/trivet",
    "benchmarks/decoder_sizes.py": "python/decoder_sizes.py",
    "benchmarks/gpu.py": "python/gpu.py",
    "benchmarks/gpu_decoding.py": "python/gpu_decoding.py",
    "benchmarks/markdown_table.py": "python/markdown_table.py",
    "benchmarks/rounds.py": "python/rounds.py",
    "tests/cuda": "tests/cuda",
    "tests/python/helpers/small_models.py": "python/small_models.py",
    "tests/python/helpers/onnx_cases.py": "python/onnx_cases.py",
    "tests/python/helpers/decoders.py": "python/decoders.py",
    "tests/python/helpers/stateful_models.py": "python/stateful_models.py",
    "scripts/gpu_check.py": "check",
}


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def copy_stripped(file: Path, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    output_of("strip", "--strip-unneeded", file, "-o", folder / file.name)


def build_binding(python: str, libraries: Path, package: Path) -> None:
    """This alone depends on the version of Python, which may differ from the build's."""
    headers = output_of(python, "-c", "import sysconfig; print(sysconfig.get_path('include'))")
    home = Path(output_of(sys.executable, "-m", "nanobind", "--include_dir")).parent
    folders = ("src", "include", headers, home / "include", home / "ext/robin_map/include")
    flags = [
        "-std=c++20",
        "-O2",
        "-DNDEBUG",
        "-fPIC",
        "-fvisibility=hidden",
        "-fno-strict-aliasing",
    ]
    flags += [f"-I{ROOT / folder}" for folder in folders]
    sources = [*sorted(ROOT.glob("python/binding/*.cpp")), home / "src/nb_combined.cpp"]
    with tempfile.TemporaryDirectory() as scratch:
        objects = [Path(scratch, f"{source.stem}.o") for source in sources]
        for source, made in zip(sources, objects, strict=True):
            output_of("ccache", "g++", *flags, "-c", source, "-o", made)
        needed = sorted(libraries.glob("lib[tf]*"))
        links = [f"-L{libraries}", *(f"-l:{library.name}" for library in needed)]
        output_of("g++", "-shared", "-s", *objects, *links, "-o", package / "_core.so")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "build", type=Path, help="the build tree; the bundle goes in its gpu-bundle/"
    )
    parser.add_argument("--python", default=sys.executable, help="of the GPU machine's version")
    options = parser.parse_args()

    bundle = options.build / "gpu-bundle"
    shutil.rmtree(bundle, ignore_errors=True)
    for source, place in SOURCES.items():
        (bundle / place).parent.mkdir(parents=True, exist_ok=True)
        if (ROOT / source).is_dir():
            shutil.copytree(
                ROOT / source, bundle / place, ignore=shutil.ignore_patterns("__pycache__")
            )
        else:
            shutil.copy(ROOT / source, bundle / place)
    for program in ("trivet", "test_kernels"):
        copy_stripped(options.build / "bin" / program, bundle / "bin")
    for library in re.findall(CARRIED_LIBRARY, output_of("ldd", options.build / "bin" / "trivet")):
        copy_stripped(Path(library), bundle / "lib")
    shutil.copytree(options.build / "python/trivet.dist-info", bundle / "python/trivet.dist-info")
    build_binding(options.python, bundle / "lib", bundle / "python" / "trivet")

    size = sum(file.stat().st_size for file in bundle.rglob("*"))
    if size > MOST_BYTES:
        sys.exit(f"{bundle} has {size / 1e6:.0f} MB, and should stay under {MOST_BYTES / 1e6:.0f}")
    print(f"Copy {bundle} ({size / 1e6:.0f} MB) to the machine with the GPU, and run its ./check")


if __name__ == "__main__":
    main()
