"""Builds an sdist and a self-contained wheel, for the Python that runs this."""

import argparse
import importlib.metadata
import json
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "trivet")
TOOLCHAIN = CACHE / "wheel-toolchain"
GLIBC = "2.28"
PYTHON = sysconfig.get_python_version()

# From conda-forge. The compiler is the one that built its LLVM, whose archives need that libstdc++.
TOOLS = {
    "binutils_impl_linux-64": "2.46.1",
    "gxx_impl_linux-64": "14.3.0",
    "python": PYTHON,  # For its headers: Debian's reach into /usr/include.
    "sysroot_linux-64": GLIBC,
}
# Code from each of these ends up in the wheel, so its licence goes there too.
BUNDLED = {
    "bzip2": "1.0.8",
    "cli11": "2.3.2",
    "dlpack": "1.3",
    "fmt": "9.1.0",
    "libzip": "1.12.1",
    "lld": "22.1.2",
    "llvmdev": "22.1.2",
    "nlohmann_json": "3.11.3",
    "openssl": "3.6.5",
    "xxhash": "0.8.3",
    "zlib": "1.3.2",
    "zstd-static": "1.5.7",
}
DEBIAN_PACKAGES = ("cmake", "ninja-build", "ccache", "libprotozero-dev")
# conda-forge lacks protozero, which is only headers.
PROTOZERO = Path("/usr/include/protozero")
PROTOZERO_LICENCE = Path("/usr/share/doc/libprotozero-dev/copyright")


def run(*command: str | Path, **variables: str | Path) -> None:
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    if subprocess.run(command, env=environment).returncode != 0:
        sys.exit(f"This failed: {' '.join(map(str, command))}")


def install_toolchain() -> None:
    """One toolchain serves all checkouts. It keeps the list that it was made from."""
    pins = [f"{name}={version}" for name, version in (TOOLS | BUNDLED).items()]
    made_from = TOOLCHAIN / "pins.txt"
    if made_from.exists() and made_from.read_text().split() == pins:
        return
    if shutil.which("micromamba") is None:
        sys.exit(
            "The wheel is built with conda-forge's toolchain, which needs micromamba on the PATH.\n"
            "It is one program: see Micromamba Installation in the Mamba manual, or take\n"
            "bin/micromamba out of conda-forge's package of that name."
        )
    if not PROTOZERO_LICENCE.exists():
        sys.exit(f"The wheel needs Debian's libprotozero-dev, with its {PROTOZERO_LICENCE}.")
    shutil.rmtree(TOOLCHAIN, ignore_errors=True)
    places = ("--prefix", TOOLCHAIN, "--override-channels", "--channel", "conda-forge")
    run("micromamba", "create", "--yes", *places, *pins, MAMBA_ROOT_PREFIX=CACHE / "micromamba")
    shutil.copytree(PROTOZERO, TOOLCHAIN / "include/protozero")
    gather_licences(TOOLCHAIN / "bundled")
    made_from.write_text("\n".join(pins))


def gather_licences(folder: Path) -> None:
    for name, version in BUNDLED.items():
        (record,) = TOOLCHAIN.glob(f"conda-meta/{name}-{version}-*.json")
        package = Path(json.loads(record.read_text())["extracted_package_dir"])
        shutil.copytree(package / "info/licenses", folder / name)
    shutil.copytree(TOOLCHAIN / "share/licenses/libstdc++", folder / "libstdc++")

    nanobind = importlib.metadata.distribution("nanobind")
    # robin_map comes inside nanobind, and has its licence only as the first comment of a header.
    robin_map = Path(str(nanobind.locate_file("nanobind/ext/robin_map/include/tsl/robin_map.h")))
    texts = {
        "nanobind": nanobind.read_text("licenses/LICENSE"),
        "protozero": PROTOZERO_LICENCE.read_text(),
        "robin_map": robin_map.read_text().partition("#ifndef")[0],
    }
    for name, text in texts.items():
        if not text:
            sys.exit(f"The licence of {name} was not found.")
        (folder / name).mkdir()
        (folder / name / "LICENSE").write_text(text)


def build(folder: Path) -> None:
    """Writes the sdist, and a wheel that still needs the toolchain's libzip."""
    tools = TOOLCHAIN / "bin/x86_64-conda-linux-gnu"
    definitions = {
        "CMAKE_C_COMPILER": f"{tools}-gcc",
        "CMAKE_CXX_COMPILER": f"{tools}-g++",
        "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
        "CMAKE_PREFIX_PATH": TOOLCHAIN,
        "Python_INCLUDE_DIR": TOOLCHAIN / f"include/python{PYTHON}",
        "TRIVET_WHEEL_TOOLCHAIN": TOOLCHAIN,
    }
    settings = [f"-Ccmake.define.{name}={value}" for name, value in definitions.items()]
    settings.append(f"-Cbuild-dir=build/wheel-{PYTHON}")
    command = (sys.executable, "-m", "build", "--no-isolation", "--sdist", "--wheel")
    # These let other checkouts, and a toolchain that was installed again, share the cache.
    sharing = {"CCACHE_BASEDIR": str(ROOT), "CCACHE_COMPILERCHECK": "content"}
    run(*command, *settings, "--outdir", folder, ROOT, **sharing)


def repair(wheel: Path, folder: Path) -> None:
    """Adds libzip and what that needs. Fails if anything needs a newer glibc."""
    tag = f"manylinux_{GLIBC.replace('.', '_')}_x86_64"
    options = ("--plat", tag, "--only-plat", "--ldpaths", TOOLCHAIN / "lib", "--wheel-dir", folder)
    with_patchelf = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    run(sys.executable, "-m", "auditwheel", "repair", *options, wheel, PATH=with_patchelf)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=ROOT / "dist", help="the folder for both")
    output = parser.parse_args().output
    if platform.machine() != "x86_64":
        sys.exit("The wheel is built only on x86-64. Elsewhere, use `pip install .`")

    run(ROOT / "scripts/install_packages.sh", *DEBIAN_PACKAGES)
    install_toolchain()
    with tempfile.TemporaryDirectory() as scratch:
        build(Path(scratch))
        repair(next(Path(scratch).glob("*.whl")), output)
        shutil.copy(next(Path(scratch).glob("*.tar.gz")), output)


if __name__ == "__main__":
    main()
